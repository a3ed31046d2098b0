//! Carries a view from one run's address to another's link. `assets/address.js` gives it meaning.

use std::{fmt, str::FromStr};

use axum::http::{Uri, uri::InvalidUri};

/// The part of a page's address that says what it shows. It displays as a query, with its `?`.
#[derive(Clone, Debug, Default)]
pub struct View(Option<String>);

/// Text that is no address of a dashboard.
#[derive(Debug, thiserror::Error)]
pub enum InvalidView {
    /// It cannot be parsed.
    #[error("this is not an address: {0}")]
    Malformed(#[from] InvalidUri),
    /// It is some other page's.
    #[error("a dashboard's address looks like http://127.0.0.1:41873/?show=failing")]
    Foreign,
}

impl FromStr for View {
    type Err = InvalidView;

    fn from_str(address: &str) -> Result<Self, InvalidView> {
        let address: Uri = address.parse()?;
        if address.path() != "/" {
            return Err(InvalidView::Foreign);
        }
        Ok(Self(address.query().map(str::to_owned)))
    }
}

impl fmt::Display for View {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |query| write!(formatter, "?{query}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_query_of_an_address_is_kept() {
        let view = |address: &str| address.parse::<View>().map(|view| view.to_string()).ok();
        assert_eq!(view("http://localhost:1/?q=a+b&page=2#token=old").unwrap(), "?q=a+b&page=2");
        assert_eq!(view("http://127.0.0.1:1").unwrap(), "");
        for wrong in ["", "web", "deploy/web", "http://localhost/other?q=a", "/?q=\x1b[2J"] {
            assert_eq!(view(wrong), None, "{wrong}");
        }
    }
}
