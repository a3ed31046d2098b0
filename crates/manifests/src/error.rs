//! Why a file could not be read.

use std::io;

use crate::{MAX_DEPTH, MAX_MIB};

/// Why a file or folder could not be read. The caller knows its name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is past the size limit.
    #[error("it is larger than the limit of {MAX_MIB} MiB; split it")]
    TooLarge,
    /// The folder has no file that could hold manifests.
    #[error("it has no .yaml, .yml or .json file")]
    EmptyFolder,
    /// The text is not manifests.
    #[error("line {line}: {problem}")]
    Malformed {
        /// Where, from 1.
        line: usize,
        /// What is wrong there.
        problem: Problem,
    },
}

/// What is wrong with a file's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// It is not YAML or JSON, for the reason that the parser gives.
    #[error("{0}")]
    Syntax(String),
    /// It has a character that YAML forbids.
    #[error("found the control character {0:?}; save the file as UTF-8")]
    ControlCharacter(char),
    /// A tab is where only spaces may be.
    #[error("a tab cannot indent, even a blank line or a comment; use spaces")]
    Tab,
    /// An anchor's name has a character that kubectl does not allow.
    #[error("an anchor's name may have only ASCII letters, digits, '-' and '_'")]
    AnchorName,
    /// Something other than a comment follows `---`.
    #[error("only a comment may follow '---' on its line")]
    TextAfterSeparator,
    /// A document is a list or a scalar.
    #[error("a document must be an object, with an apiVersion and a kind")]
    NotAnObject,
    /// A List's `items` are not objects.
    #[error("a List's items must be a list of objects that are not Lists")]
    MalformedList,
    /// A key is null, a list or a map.
    #[error(
        "a key must be a string, a number or a boolean; is there an unfilled {{{{ template }}}}?"
    )]
    UnusableKey,
    /// The value of `<<` cannot be merged.
    #[error("'<<' takes a map, an alias of one, or a list of those")]
    UnusableMerge,
    /// A scalar is not of the type that its tag names.
    #[error("the value is not a valid !!{0}")]
    WrongTag(String),
    /// A number is `.inf` or `.nan`.
    #[error("JSON has no infinity or NaN; quote the value")]
    NotFinite,
    /// An alias is inside its own anchor.
    #[error("an anchor cannot contain its own alias")]
    Cycle,
    /// Values nest past the limit.
    #[error("values nest deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// Aliases expand past the limit.
    #[error("anchors and aliases copy more than the limit of {0} MiB")]
    TooManyCopies(usize),
    /// Text that must be one document has more.
    #[error("a second document follows the first")]
    SeveralDocuments,
}

impl Problem {
    pub(crate) fn at(self, line: usize) -> Error {
        Error::Malformed { line, problem: self }
    }
}
