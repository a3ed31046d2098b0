//! One module a command. Each has `Arguments` and `run`.

mod down;
mod hub;
mod init;
mod interpret;
mod join;
mod node;
mod promote;
mod status;
mod unjoin;
mod up;
mod validate;

#[derive(clap::Subcommand)]
pub enum Command {
    Up(up::Arguments),
    Down(down::Arguments),
    Init(init::Arguments),
    Hub(hub::Arguments),
    Join(join::Arguments),
    Unjoin(unjoin::Arguments),
    Promote(promote::Arguments),
    Status(status::Arguments),
    Validate(validate::Arguments),
    Interpret(interpret::Arguments),
    Node(node::Arguments),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Up(arguments) => up::run(arguments).await,
            Self::Down(arguments) => down::run(arguments).await,
            Self::Init(arguments) => init::run(arguments).await,
            Self::Hub(arguments) => hub::run(arguments).await,
            Self::Join(arguments) => join::run(arguments).await,
            Self::Unjoin(arguments) => unjoin::run(arguments).await,
            Self::Promote(arguments) => promote::run(arguments).await,
            Self::Status(arguments) => status::run(arguments).await,
            Self::Validate(arguments) => validate::run(&arguments),
            Self::Interpret(arguments) => interpret::run(&arguments),
            Self::Node(arguments) => node::run(arguments).await,
        }
    }
}
