//! Kubernetes' bootstrap tokens.

use std::str::FromStr;

use ring::{error::Unspecified, rand::SystemRandom};

const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

/// `ID.SECRET`. Not `Debug` or `Display`, so that it is never logged by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    id: String,
    secret: String,
}

/// Text that is not a [`Token`]. It is not quoted, since it may be most of one.
#[derive(Debug, thiserror::Error)]
#[error("a token is 6 lower-case letters or digits, a dot, and 16 more")]
pub struct InvalidToken;

impl Token {
    /// `None` if the system gives no random bytes.
    pub fn generate() -> Option<Self> {
        Some(Self { id: random_word(ID_LENGTH).ok()?, secret: random_word(SECRET_LENGTH).ok()? })
    }

    /// Whether `text` could be a token's [`id`](Self::id).
    pub fn is_id(text: &str) -> bool {
        is_word(text, ID_LENGTH)
    }

    /// The public part.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The secret part.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// The whole token.
    pub fn reveal(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }
}

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let parts = text.trim().split_once('.');
        let (id, secret) = parts
            .filter(|(id, secret)| Self::is_id(id) && is_word(secret, SECRET_LENGTH))
            .ok_or(InvalidToken)?;
        Ok(Self { id: id.to_owned(), secret: secret.to_owned() })
    }
}

fn is_word(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
}

fn random_word(length: usize) -> Result<String, Unspecified> {
    let mut word = String::new();
    while word.len() < length {
        let [byte]: [u8; 1] = ring::rand::generate(&SystemRandom::new())?.expose();
        // Draws past the alphabet are dropped, so that no letter is likelier than another.
        word.extend(ALPHABET.get(usize::from(byte % 64)).copied().map(char::from));
    }
    Ok(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_read_back_and_nothing_else_is() {
        let token = Token::generate().unwrap();
        assert!(format!("{}\r\n", token.reveal()).parse::<Token>().unwrap() == token);
        assert!(Token::generate().unwrap() != token);
        for text in
            ["", "abcdef", "abcdef.0123", "ABCDEF.0123456789abcdef", "abcd/e.0123456789abcdef"]
        {
            assert!(text.parse::<Token>().is_err(), "{text}");
        }
    }
}
