//! Where a mirror keeps its objects: whole, or as compressed text.

use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use parking_lot::Mutex;

use super::large::{LARGE_BYTES, Large};

/// Every compression reads the whole dictionary, so a larger one costs more than it saves.
const DICTIONARY_BYTES: usize = 12 << 10;
/// Leaves room in the dictionary for several shapes of object.
const SAMPLE_BYTES: usize = 4 << 10;
/// A text that shrinks by less is unlike those in the dictionary.
const GOOD_RATIO: usize = 4;

/// An object, and the JSON that it was decoded from.
pub(crate) struct Decoded<'a, K: ?Sized> {
    pub(crate) object: Arc<K>,
    pub(crate) text: &'a str,
}

/// What a [`Shelf`] gives for an object, and takes to give it back.
pub(super) enum Held<K: ?Sized> {
    Whole(Arc<K>),
    Packed {
        bytes: Box<[u8]>,
        text_length: usize,
        /// The dictionary's length at the time.
        dictionary_length: u16,
        serial: u64,
    },
    Large(Box<Large<K>>),
}

/// A decoded object, and its serial.
type Slot<K> = Mutex<Option<(u64, Arc<K>)>>;

/// Objects of one kind are much alike, so each is compressed against samples of the first few.
pub(super) struct Shelf<K: ?Sized> {
    decode: fn(&str) -> Option<Arc<K>>,
    /// Only ever grows, so that whatever was compressed against it can be read. A sample therefore
    /// outlives its object.
    dictionary: Vec<u8>,
    last_serial: u64,
    /// The objects last stored or read, each in the slot that its serial picks.
    recent: Box<[Slot<K>]>,
}

impl<K: ?Sized + Send + Sync + 'static> Shelf<K> {
    /// Keeps every object whole.
    pub(super) fn whole() -> Self {
        Self::packing(0, |_| None)
    }

    /// Keeps at most `recent` objects whole, and uses `decode` on the text of the others.
    pub(super) fn packing(recent: usize, decode: fn(&str) -> Option<Arc<K>>) -> Self {
        let recent = std::iter::repeat_with(Mutex::default).take(recent).collect();
        Self { decode, dictionary: Vec::new(), last_serial: 0, recent }
    }

    pub(super) fn hold(&mut self, Decoded { object, text }: Decoded<'_, K>) -> Held<K> {
        self.last_serial += 1;
        let serial = self.last_serial;
        let (Some(slot), Ok(dictionary_length)) =
            (self.slot(serial), self.dictionary.len().try_into())
        else {
            return Held::Whole(object);
        };
        if text.len() > LARGE_BYTES {
            return Held::Large(Box::new(Large::new(Decoded { object, text })));
        }
        *slot.lock() = Some((serial, object));
        // Copied, since shrinking an allocation in place need not free its tail.
        let bytes: Box<[u8]> = compress_with_dict(text.as_bytes(), &self.dictionary)[..].into();
        if bytes.len() * GOOD_RATIO > text.len() {
            let room = SAMPLE_BYTES.min(DICTIONARY_BYTES - self.dictionary.len());
            self.dictionary.extend(text.bytes().take(room));
        }
        Held::Packed { bytes, text_length: text.len(), dictionary_length, serial }
    }

    /// Never `None` for what this shelf gave, whose text has been decoded once already.
    pub(super) fn fetch(&self, held: &Held<K>) -> Option<Arc<K>> {
        match held {
            Held::Whole(object) => Some(object.clone()),
            Held::Large(large) => large.fetch(self.decode),
            Held::Packed { bytes, text_length, dictionary_length, serial } => {
                let mut slot = self.slot(*serial)?.lock();
                if let Some((_, object)) = slot.as_ref().filter(|(own, _)| own == serial) {
                    return Some(object.clone());
                }
                let dictionary = self.dictionary.get(..usize::from(*dictionary_length))?;
                let text = decompress_with_dict(bytes, *text_length, dictionary).ok()?;
                let object = (self.decode)(str::from_utf8(&text).ok()?)?;
                *slot = Some((*serial, object.clone()));
                Some(object)
            }
        }
    }

    fn slot(&self, serial: u64) -> Option<&Slot<K>> {
        let position = serial.checked_rem(self.recent.len() as u64)?;
        self.recent.get(usize::try_from(position).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hold_all(texts: &[String]) -> (Shelf<String>, Vec<Held<String>>) {
        let mut shelf = Shelf::packing(2, |text| Some(Arc::new(text.to_owned())));
        let store = |text: &String| shelf.hold(Decoded { object: Arc::new(text.clone()), text });
        let held = texts.iter().map(store).collect();
        (shelf, held)
    }

    #[test]
    fn an_object_like_an_earlier_one_costs_little_more_than_what_differs() {
        let shared: String = (0..400_u32).map(|n| (n * n * 7919 % 10007).to_string()).collect();
        let (_, held) = hold_all(&["a", "b"].map(|name| format!("{name}{shared}{name}")));
        assert!(shared.len() > 1500);
        assert!(matches!(&held[1], Held::Packed { bytes, .. } if bytes.len() < 50));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn every_text_comes_back_whatever_the_dictionary_was(
            texts in prop::collection::vec("[ab]{0,5}|.{0,2000}|(é{9000}.){2}", 0..16)
        ) {
            let (shelf, held) = hold_all(&texts);
            for (text, held) in texts.iter().zip(&held).cycle().take(2 * texts.len()) {
                prop_assert_eq!(&*shelf.fetch(held).unwrap(), text);
            }
        }
    }
}
