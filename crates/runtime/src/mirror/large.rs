//! How a shelf keeps a large object: as shared pieces of text, and decoded only while it is in use.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{Decoded, pieces::Pieces};

/// An object whose JSON is longer than this is large.
pub(super) const LARGE_BYTES: usize = 32 << 10;
/// The large objects that were last decoded stay so, up to this much JSON in all caches together.
const RECENT_BYTES: usize = 4 << 20;

static RECENT: Mutex<Recent> = Mutex::new(Recent { objects: VecDeque::new(), bytes: 0 });

struct Recent {
    /// The oldest first, each with its length.
    objects: VecDeque<(Box<dyn Send>, usize)>,
    bytes: usize,
}

pub(super) struct Large<K: ?Sized> {
    pieces: Pieces,
    decoded: Mutex<Weak<K>>,
}

impl<K: ?Sized + Send + Sync + 'static> Large<K> {
    pub(super) fn new(Decoded { object, text }: Decoded<'_, K>) -> Self {
        let decoded = Mutex::new(Arc::downgrade(&object));
        keep_a_while(object, text.len());
        Self { pieces: Pieces::new(text), decoded }
    }

    pub(super) fn fetch(&self, decode: fn(&str) -> Option<Arc<K>>) -> Option<Arc<K>> {
        let mut decoded = self.decoded.lock();
        decoded.upgrade().or_else(|| {
            let object = decode(&self.pieces.text()?)?;
            *decoded = Arc::downgrade(&object);
            keep_a_while(object.clone(), self.length());
            Some(object)
        })
    }

    pub(super) fn length(&self) -> usize {
        self.pieces.length()
    }
}

fn keep_a_while(object: impl Send + 'static, length: usize) {
    let mut recent = RECENT.lock();
    recent.objects.push_back((Box::new(object), length));
    recent.bytes += length;
    while recent.bytes > RECENT_BYTES
        && let Some((_, length)) = recent.objects.pop_front()
    {
        recent.bytes -= length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_in_use_and_the_last_few_stay_decoded() {
        let text = "x".repeat(RECENT_BYTES / 3);
        let hold = |object| Large::new(Decoded { object, text: &text });
        let in_use = Arc::new(text.clone());
        let (used, unused) = (hold(in_use.clone()), hold(Arc::new(text.clone())));
        let _later: Vec<_> = (0..3).map(|_| hold(Arc::new(text.clone()))).collect();
        assert!(Arc::ptr_eq(&used.fetch(|_| None).unwrap(), &in_use));
        assert_eq!(unused.fetch(|_| None), None);
        assert_eq!(unused.fetch(|text| Some(Arc::new(text.to_owned()))), Some(in_use));
    }
}
