//! Finding the members that have an object.

use std::sync::Arc;

use futures::future::join_all;
use http::Method;

use super::{
    inquiry::{Inquiry, Source, View},
    list::{obstacle, page_size},
    names::{ANY_CLUSTER, Place, qualified},
    printer::Form,
    query::Selection,
    reader::{Reader, Start},
};
use crate::{call::Call, error::Error};

#[derive(Default)]
pub(super) struct Holders {
    pub(super) found: Vec<Place>,
    /// Why some member could not be asked, if one could not.
    doubt: Option<Error>,
}

/// The places in which the caller can see an object of this name, or else any that the call selects.
pub(super) async fn holders(
    inquiry: &Inquiry,
    call: &Call,
    name: Option<&str>,
) -> Result<Holders, Error> {
    let view = match &inquiry.view {
        View::Registered(registration) => View::Registered(registration.clone()),
        _ => View::Fleet,
    };
    let all = Call { method: Method::GET, ..call.clone() }
        .at(&inquiry.path(None, None))
        .ok_or(Error::NoSuchPath)?;
    let is_qualified = matches!(view, View::Fleet);
    let mut search = Inquiry::new(inquiry.visit.clone(), view, &inquiry.kind, &all)?;
    search.form = Form::Objects;
    if let Some(name) = name {
        search.selection =
            Selection::new(String::new(), "", is_qualified.then_some(&inquiry.kind))?;
        search.selection.narrow_to(&if is_qualified {
            qualified(name, ANY_CLUSTER)
        } else {
            name.to_owned()
        });
    }
    let (mut sources, search) = (search.sources().await?, Arc::new(search));
    sources.retain(|it| it.cluster.is_some());
    let has_any = async |source: &Source| {
        obstacle(&search, source).map_or(Ok(()), Err)?;
        let (mut reader, mut next) =
            (Reader::new(search.clone(), source.clone(), None)?, None::<String>);
        loop {
            let page = reader
                .page(
                    page_size(sources.len()),
                    next.as_deref().map_or(Start::Now, Start::Continuing),
                )
                .await?;
            next = page.next;
            if !page.items.is_empty() || next.is_none() {
                return Ok::<_, Error>(!page.items.is_empty());
            }
        }
    };
    let mut holders = Holders::default();
    for (source, answer) in sources.iter().zip(join_all(sources.iter().map(has_any)).await) {
        match answer {
            Ok(has_any) => {
                holders.found.extend(source.place().filter(|_| has_any));
            }
            Err(error) if error.code() == 403 || error.code() == 404 => {}
            Err(error) => holders.doubt = Some(error),
        }
    }
    Ok(holders)
}

impl Holders {
    /// An answer from the hub alone would say that all is gone, while a member has some or may have.
    pub(super) fn expect_none(self) -> Result<(), Error> {
        if !self.found.is_empty() {
            return Err(Error::Invalid("members' objects can be deleted only by name".to_owned()));
        }
        self.doubt.map_or(Ok(()), Err)
    }

    /// A member that could not be asked may have the object that is meant. Only a read takes that risk.
    pub(super) fn only(mut self, name: &str, call: &Call) -> Result<Option<Place>, Error> {
        if self.found.len() > 1 {
            return Err(Error::Ambiguous(
                self.found.iter().map(|it| qualified(name, it)).collect(),
            ));
        }
        match self.doubt {
            Some(doubt) if self.found.is_empty() || call.verb() != "get" => Err(doubt),
            _ => Ok(self.found.pop()),
        }
    }
}
