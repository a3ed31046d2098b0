//! Running one function within limits.
//!
//! A hook checks the time every few instructions. It cannot interrupt a C function, so every one
//! whose time is not bounded by the memory limit is replaced, here or in `prelude.lua`.

use std::{
    cell::Cell,
    rc::Rc,
    sync::OnceLock,
    time::{Duration, Instant},
};

use mlua::{
    Function, HookTriggers, Lua, LuaOptions, StdLib, Value as LuaValue, Variadic, VmState,
    chunk::ChunkMode,
};
use serde_json::Value;

use super::{Call, Failure, convert, kube, os, strings};

/// The longest script. Compiling cannot be interrupted, and is quadratic in a chain of `or`.
pub const MAX_SCRIPT_KIB: usize = 64;
const MEMORY_MIB: usize = 64;
/// Few, because one instruction can copy megabytes.
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 100;
/// Lua begins a message with a chunk's name, less the `=`, and the line.
const CHUNK: &str = "=script";
const PRELUDE: &str = "=library";
const POSITION: &str = "script:";

/// Why a script cannot be run at all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptFault {
    /// It is past [`MAX_SCRIPT_KIB`].
    #[error("may be at most {MAX_SCRIPT_KIB} KiB long")]
    TooLong,
    /// It is not Lua 5.1 source.
    #[error("does not compile: {0:.200}")]
    Syntax(String),
}

impl ScriptFault {
    /// The line of the script that is at fault, if one is.
    pub fn line(&self) -> Option<usize> {
        match self {
            Self::TooLong => None,
            Self::Syntax(message) => position(message).map(|(line, _)| line),
        }
    }
}

/// Compiles a script, and runs none of it.
pub fn check_script(source: &str) -> Result<(), ScriptFault> {
    if source.len() > MAX_SCRIPT_KIB << 10 {
        return Err(ScriptFault::TooLong);
    }
    let compiled = state(StdLib::NONE).and_then(|lua| compile(&lua, source).map(drop));
    compiled.map_err(|error| ScriptFault::Syntax(message(&error).replace(char::is_control, " ")))
}

/// When a call must end.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Instant);

impl Deadline {
    pub(super) fn check(self) -> mlua::Result<()> {
        if self.has_passed() { Err(mlua::Error::runtime("out of time")) } else { Ok(()) }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }
}

pub(super) fn run(source: &str, call: &Call<'_>, limit: Duration) -> Result<[Value; 2], Failure> {
    let plain = |cause| Failure { line: None, cause, may_quote: false, is_overrun: false };
    if source.len() > MAX_SCRIPT_KIB << 10 {
        return Err(plain(format!("a script {}", ScriptFault::TooLong)));
    }
    let lua = state(StdLib::TABLE | StdLib::STRING | StdLib::MATH)
        .map_err(|error| plain(message(&error)))?;
    let arguments = call.arguments.iter().map(|argument| convert::to_lua(&lua, argument));
    let arguments =
        arguments.collect::<mlua::Result<Variadic<_>>>().map_err(|error| plain(message(&error)))?;

    let (deadline, last_line) = (Deadline(Instant::now() + limit), Rc::new(Cell::new(None)));
    let results = furnish(&lua, call, deadline, last_line.clone()).and_then(|()| {
        compile(&lua, source)?.call::<()>(())?;
        match lua.globals().get(call.function)? {
            LuaValue::Function(function) => {
                function.call::<(LuaValue, LuaValue)>(arguments).map(Some)
            }
            _ => Ok(None),
        }
    });
    let (first, second) = results
        .map_err(|error| explain(&error, deadline, last_line.get()))?
        .ok_or_else(|| plain("the script does not define that function".to_owned()))?;
    let to_json = |value| convert::to_json(&value, call.shapes).map_err(plain);
    Ok([to_json(first)?, to_json(second)?])
}

fn state(libraries: StdLib) -> mlua::Result<Lua> {
    let lua = Lua::new_with(libraries, LuaOptions::default())?;
    lua.set_memory_limit(MEMORY_MIB << 20)?;
    Ok(lua)
}

/// Never bytecode, which Lua does not verify.
fn compile(lua: &Lua, source: &str) -> mlua::Result<Function> {
    lua.load(source).set_name(CHUNK).set_mode(ChunkMode::Text).into_function()
}

/// Compiling it takes longer than most scripts run, so that is done once. The bytecode is our own.
fn prelude(lua: &Lua) -> mlua::Result<Function> {
    static COMPILED: OnceLock<Vec<u8>> = OnceLock::new();
    if let Some(bytecode) = COMPILED.get() {
        return lua
            .load(&bytecode[..])
            .set_name(PRELUDE)
            .set_mode(ChunkMode::Binary)
            .into_function();
    }
    let function = lua.load(include_str!("prelude.lua")).set_name(PRELUDE).into_function()?;
    COMPILED.get_or_init(|| function.dump(false));
    Ok(function)
}

fn furnish(
    lua: &Lua,
    call: &Call<'_>,
    deadline: Deadline,
    last_line: Rc<Cell<Option<usize>>>,
) -> mlua::Result<()> {
    strings::install(lua, deadline)?;
    lua.globals().set("os", os::library(lua, call.now)?)?;
    let check_time = lua.create_function(move |_, ()| deadline.check())?;
    prelude(lua)?.call::<()>((check_time, kube::library(lua)?))?;
    lua.set_hook(
        HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS),
        move |_, debug| {
            if debug.source().source.as_deref() == Some(CHUNK) {
                last_line.set(debug.current_line());
            }
            deadline.check().map(|()| VmState::Continue)
        },
    )
}

fn explain(error: &mlua::Error, deadline: Deadline, last_line: Option<usize>) -> Failure {
    let (text, trace) = (message(error), error.to_string());
    // Only the traceback is searched, since the message may be an object's own text.
    let frames = trace.rsplit_once("stack traceback:").map_or("", |(_, frames)| frames);
    let traced = frames.lines().find_map(|frame| position(frame.trim_start()));
    let line = traced.or_else(|| position(&text)).map(|(line, _)| line).or(last_line);
    let is_overrun = deadline.has_passed();
    let (cause, may_quote) = if is_overrun {
        ("it ran out of time".to_owned(), false)
    } else if matches!(root(error), mlua::Error::MemoryError(_)) {
        (format!("it needs more than {MEMORY_MIB} MiB of memory"), false)
    } else {
        (position(&text).map_or(&*text, |(_, rest)| rest).to_owned(), true)
    };
    Failure { line, cause, may_quote, is_overrun }
}

/// Splits `script:3: text` into the line and the text.
fn position(message: &str) -> Option<(usize, &str)> {
    let (line, rest) = message.strip_prefix(POSITION)?.split_once(':')?;
    Some((line.parse().ok()?, rest.trim_start()))
}

fn root(mut error: &mlua::Error) -> &mlua::Error {
    while let mlua::Error::CallbackError { cause, .. } = error {
        error = cause;
    }
    error
}

fn message(error: &mlua::Error) -> String {
    let text = match root(error) {
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => {
            message.clone()
        }
        other => other.to_string(),
    };
    text.split("\nstack traceback:").next().unwrap_or_default().to_owned()
}
