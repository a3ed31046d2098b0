//! Lua 5.1's patterns, matched under a deadline. Lua's own matcher can run for years.

use std::ops::Range;

use mlua::{Error, Result};

use super::sandbox::Deadline;

const MAX_CAPTURES: usize = 32;
const MAX_PATTERN_KIB: usize = 16;
const STEPS_BETWEEN_CHECKS: usize = 4096;

/// A pattern, parsed.
pub(super) struct Pattern {
    items: Vec<Item>,
    pub(super) is_anchored: bool,
    /// For each capture, whether it is `()` and so gives a position rather than text.
    pub(super) positions: Vec<bool>,
}

enum Item {
    Repeat { set: Box<Set>, min: usize, max: usize, is_lazy: bool },
    Open(usize),
    Close(usize),
    BackReference(usize),
    Balanced(u8, u8),
    Frontier(Box<Set>),
    End,
}

type Set = [bool; 256];

pub(super) struct Match {
    pub(super) whole: Range<usize>,
    pub(super) captures: Vec<Range<usize>>,
}

/// A repetition that could match another length.
struct Choice {
    item: usize,
    start: usize,
    length: usize,
}

impl Pattern {
    /// Without `may_anchor`, a leading `^` is an ordinary character.
    pub(super) fn parse(text: &[u8], may_anchor: bool) -> Result<Self> {
        if text.len() > MAX_PATTERN_KIB << 10 {
            return Err(malformed("it is too long"));
        }
        let is_anchored = may_anchor && text.starts_with(b"^");
        let mut rest = &text[usize::from(is_anchored)..];
        let (mut items, mut positions, mut open) = (Vec::new(), Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (item, after) = match rest {
                [b'(', ..] if positions.len() == MAX_CAPTURES => {
                    return Err(malformed("it has too many captures"));
                }
                [b'(', after @ ..] => {
                    open.push(positions.len());
                    positions.push(after.starts_with(b")"));
                    (Item::Open(positions.len() - 1), after)
                }
                [b')', after @ ..] => {
                    (Item::Close(open.pop().ok_or_else(|| malformed("a ) has no ("))?), after)
                }
                [b'$'] => (Item::End, &[][..]),
                [b'%', b'b', from, to, after @ ..] => (Item::Balanced(*from, *to), after),
                [b'%', b'f', b'[', after @ ..] => {
                    bracket(after).map(|(set, after)| (Item::Frontier(set), after))?
                }
                [b'%', b'b' | b'f', ..] => return Err(malformed("%b or %f lacks its arguments")),
                [b'%', digit @ b'0'..=b'9', after @ ..] => {
                    let index = usize::from(digit - b'0').checked_sub(1);
                    let closed =
                        index.filter(|index| *index < positions.len() && !open.contains(index));
                    (
                        Item::BackReference(
                            closed.ok_or_else(|| malformed("it names no finished capture"))?,
                        ),
                        after,
                    )
                }
                _ => repetition(rest)?,
            };
            items.push(item);
            rest = after;
        }
        if open.is_empty() {
            Ok(Self { items, is_anchored, positions })
        } else {
            Err(malformed("a ( has no )"))
        }
    }

    /// The first match that begins at or after `from`.
    pub(super) fn find(
        &self,
        text: &[u8],
        from: usize,
        clock: &mut Clock,
    ) -> Result<Option<Match>> {
        let last = if self.is_anchored { from.min(text.len()) } else { text.len() };
        let mut captures = vec![0..0; self.positions.len()];
        for start in from..=last {
            if let Some(end) = self.match_at(text, start, &mut captures, clock)? {
                return Ok(Some(Match { whole: start..end, captures }));
            }
        }
        Ok(None)
    }

    /// Patterns have no alternatives, so going back to a choice redoes every capture after it.
    fn match_at(
        &self,
        text: &[u8],
        mut at: usize,
        captures: &mut [Range<usize>],
        clock: &mut Clock,
    ) -> Result<Option<usize>> {
        let (mut index, mut choices) = (0, Vec::new());
        while let Some(item) = self.items.get(index) {
            let rest = &text[at..];
            let (length, work) = match item {
                Item::Repeat { set, min, max, is_lazy } => {
                    let most = if *is_lazy { *min } else { *max };
                    let length =
                        rest.iter().take(most).take_while(|byte| set[usize::from(**byte)]).count();
                    if length >= *min && min != max {
                        choices.push(Choice { item: index, start: at, length });
                    }
                    ((length >= *min).then_some(length), length)
                }
                Item::Open(capture) => {
                    captures[*capture].start = at;
                    (Some(0), 0)
                }
                Item::Close(capture) => {
                    captures[*capture].end = at;
                    (Some(0), 0)
                }
                Item::BackReference(capture) => {
                    let wanted = &text[captures[*capture].clone()];
                    let matches = !self.positions[*capture] && rest.starts_with(wanted);
                    (matches.then_some(wanted.len()), wanted.len())
                }
                Item::Balanced(from, to) => (balanced(rest, *from, *to), rest.len()),
                Item::Frontier(set) => {
                    let holds = |byte: Option<&u8>| set[usize::from(byte.copied().unwrap_or(0))];
                    ((!holds(text[..at].last()) && holds(rest.first())).then_some(0), 0)
                }
                Item::End => (rest.is_empty().then_some(0), 0),
            };
            clock.spend(work)?;
            (index, at) = match length {
                Some(length) => (index + 1, at + length),
                None => match self.backtrack(text, &mut choices) {
                    Some(resumed) => resumed,
                    None => return Ok(None),
                },
            };
        }
        Ok(Some(at))
    }

    /// Gives the latest repetition its next length, and says where to go on.
    fn backtrack(&self, text: &[u8], choices: &mut Vec<Choice>) -> Option<(usize, usize)> {
        loop {
            let choice = choices.last_mut()?;
            if let Item::Repeat { set, min, is_lazy, .. } = &self.items[choice.item] {
                let next = if *is_lazy {
                    let byte = text.get(choice.start + choice.length);
                    byte.is_some_and(|byte| set[usize::from(*byte)]).then_some(choice.length + 1)
                } else {
                    choice.length.checked_sub(1).filter(|length| length >= min)
                };
                if let Some(length) = next {
                    choice.length = length;
                    return Some((choice.item + 1, choice.start + length));
                }
            }
            choices.pop();
        }
    }
}

/// Looks at the time after each so much work.
pub(super) struct Clock {
    deadline: Deadline,
    work: usize,
}

impl Clock {
    pub(super) fn new(deadline: Deadline) -> Self {
        Self { deadline, work: 0 }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.work += 1 + bytes;
        if self.work < STEPS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.work = 0;
        self.deadline.check()
    }
}

fn repetition(text: &[u8]) -> Result<(Item, &[u8])> {
    let (set, after) = match text {
        [b'.', after @ ..] => (set_of(|_| true), after),
        [b'%', letter, after @ ..] => (set_of(|byte| is_in_class(byte, *letter)), after),
        [b'[', after @ ..] => bracket(after)?,
        [b'%'] | [] => return Err(malformed("it ends with %")),
        [literal, after @ ..] => {
            let mut set = Box::new([false; 256]);
            set[usize::from(*literal)] = true;
            (set, after)
        }
    };
    let (min, max, after) = match after {
        [b'*' | b'-', rest @ ..] => (0, usize::MAX, rest),
        [b'+', rest @ ..] => (1, usize::MAX, rest),
        [b'?', rest @ ..] => (0, 1, rest),
        _ => (1, 1, after),
    };
    let is_lazy = min != max && text[text.len() - after.len() - 1] == b'-';
    Ok((Item::Repeat { set, min, max, is_lazy }, after))
}

/// The set that follows a `[`.
fn bracket(text: &[u8]) -> Result<(Box<Set>, &[u8])> {
    let is_negated = text.starts_with(b"^");
    let members = &text[usize::from(is_negated)..];
    let (mut set, mut rest) = (set_of(|_| is_negated), members);
    loop {
        let mut include = |test: &dyn Fn(u8) -> bool| {
            (0..=u8::MAX)
                .filter(|byte| test(*byte))
                .for_each(|byte| set[usize::from(byte)] = !is_negated);
        };
        rest = match rest {
            // A `]` that comes first is a member.
            [b']', after @ ..] if rest.len() < members.len() => return Ok((set, after)),
            [b'%', letter, after @ ..] => {
                include(&|byte| is_in_class(byte, *letter));
                after
            }
            [low, b'-', high, after @ ..] if *high != b']' => {
                include(&|byte| (*low..=*high).contains(&byte));
                after
            }
            [member, after @ ..] => {
                include(&|byte| byte == *member);
                after
            }
            [] => return Err(malformed("a [ has no ]")),
        };
    }
}

fn set_of(test: impl Fn(u8) -> bool) -> Box<Set> {
    Box::new(std::array::from_fn(|byte| u8::try_from(byte).is_ok_and(&test)))
}

fn is_in_class(byte: u8, letter: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_member != letter.is_ascii_uppercase()
}

/// The length of the balanced run at the start of `text`.
fn balanced(text: &[u8], from: u8, to: u8) -> Option<usize> {
    let mut depth = 1_usize;
    let closing = text.strip_prefix(&[from])?.iter().position(|byte| {
        if *byte == to {
            depth -= 1;
        } else if *byte == from {
            depth += 1;
        }
        depth == 0
    });
    closing.map(|position| position + 2)
}

fn malformed(why: &str) -> Error {
    Error::runtime(format!("malformed pattern: {why}"))
}
