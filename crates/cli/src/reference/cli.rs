//! The page of commands and flags.

use clap::{Arg, ArgAction, Command};

use super::{code_list, table};

pub(super) fn page(root: Command) -> String {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    let mut page = String::from(
        "# Command reference\n\n\
         Every command takes `--help` and these flags. `flotilla --version` prints the version.\n\
         [The command line](../command-line.md) has the conventions that commands share.\n",
    );
    page += &arguments(root.get_arguments().filter(|argument| argument.is_global_set()));
    page += &contents(&root);
    page.extend(visible(&root).map(section));
    page
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap()
}

fn contents(command: &Command) -> String {
    let row = |inner: &Command| {
        let link = format!("[`{}`](#{})", inner.get_name(), full_name(inner).replace(' ', "-"));
        [link, inner.get_about().map(ToString::to_string).unwrap_or_default()]
    };
    table(["Command", "Purpose"], visible(command).map(row))
}

fn section(command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about());
    let about = about.unwrap_or_else(|| panic!("`{command}` needs a doc comment"));
    let mut synopsis = command.clone().render_usage().to_string();
    if let Some(more) = command.get_after_help() {
        synopsis = format!("{synopsis}\n\n{more}");
    }
    let mut text = format!("\n## {}\n\n{about}\n\n```text\n{synopsis}\n```\n", full_name(command));
    text += &arguments(command.get_arguments().filter(|argument| !argument.is_global_set()));
    text += &contents(command);
    text.extend(visible(command).map(section));
    text
}

fn arguments<'a>(all: impl Iterator<Item = &'a Arg>) -> String {
    let is_help = |it: &Arg| matches!(it.get_action(), ArgAction::Help | ArgAction::Version);
    let mut shown: Vec<&Arg> = all.filter(|it| !it.is_hide_set() && !is_help(it)).collect();
    shown.sort_by_key(|argument| !argument.is_positional());
    table(["Argument", "Default", "Meaning"], shown.into_iter().map(row))
}

fn row(argument: &Arg) -> [String; 3] {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let help = argument.get_long_help().or(argument.get_help());
    let help = help.unwrap_or_else(|| panic!("`{argument}` needs a doc comment")).to_string();
    // A default that clap does not know of is described at the end of the help.
    let described = help.strip_suffix(']').and_then(|help| help.rsplit_once(" [default: "));
    let (help, default) = match described {
        Some((help, default)) => (help, default.to_owned()),
        None => (&*help, default_of(argument)),
    };
    let mut sentences = vec![help.trim_end_matches('.').to_owned()];
    if argument.get_action().takes_values() && !argument.get_possible_values().is_empty() {
        sentences.push(format!("One of {}", choices(argument)));
    }
    sentences.extend(argument.get_env().map(|name| format!("Also read from `{}`", name.display())));
    [format!("`{short}{argument}`"), default, sentences.join(". ")]
}

fn default_of(argument: &Arg) -> String {
    if argument.is_required_set() {
        "required".to_owned()
    } else if argument.get_action().takes_values() && !argument.is_hide_default_value_set() {
        code_list(argument.get_default_values().iter().map(|value| value.to_string_lossy()))
    } else {
        String::new()
    }
}

fn choices(argument: &Arg) -> String {
    let choices = argument.get_possible_values().into_iter().filter(|it| !it.is_hide_set());
    let described = choices.map(|choice| match choice.get_help() {
        Some(help) => format!("`{}` ({help})", choice.get_name()),
        None => format!("`{}`", choice.get_name()),
    });
    described.collect::<Vec<_>>().join(", ")
}
