//! Long texts, kept once however many objects hold them.
//!
//! A template's content is also in each of its Works and in each member's copy, among other bytes. Texts are
//! cut where their content says, so that all of those come to the same pieces.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    sync::{Arc, LazyLock, Weak},
};

use fastcdc::v2020::FastCDC;
use foldhash::fast::RandomState;
use lz4_flex::block::{compress, decompress_into};
use parking_lot::Mutex;

/// The least, usual and greatest length of a piece. Each text has a piece or two of its own at either end.
const PIECE_BYTES: [usize; 3] = [2 << 10, 8 << 10, 32 << 10];

/// Every piece that this process holds, by the digest of its bytes.
static POOL: Mutex<BTreeMap<u64, Weak<Piece>>> = Mutex::new(BTreeMap::new());
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A text, as compressed pieces that other texts may share.
pub(super) struct Pieces {
    pieces: Box<[Arc<Piece>]>,
    length: usize,
}

struct Piece {
    digest: u64,
    compressed: Box<[u8]>,
}

impl Pieces {
    pub(super) fn new(text: &str) -> Self {
        let ([least, usual, greatest], bytes) = (PIECE_BYTES, text.as_bytes());
        let cuts = FastCDC::new(bytes, least, usual, greatest);
        let pieces = cuts.map(|cut| Piece::of(&bytes[cut.offset..][..cut.length])).collect();
        Self { pieces, length: text.len() }
    }

    pub(super) fn length(&self) -> usize {
        self.length
    }

    /// Always `Some`, since every piece is of our own making.
    pub(super) fn text(&self) -> Option<String> {
        let (mut bytes, mut filled) = (vec![0; self.length], 0);
        for piece in &self.pieces {
            filled += decompress_into(&piece.compressed, bytes.get_mut(filled..)?).ok()?;
        }
        String::from_utf8(bytes).ok()
    }
}

impl Piece {
    fn of(bytes: &[u8]) -> Arc<Self> {
        let compressed = compress(bytes);
        let digest = HASHER.hash_one(&compressed);
        // The lock is released first, since dropping a piece takes it.
        let known = POOL.lock().get(&digest).and_then(Weak::upgrade);
        known.filter(|it| *it.compressed == *compressed).unwrap_or_else(|| {
            let piece = Arc::new(Self { digest, compressed: compressed[..].into() });
            POOL.lock().insert(digest, Arc::downgrade(&piece));
            piece
        })
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        // Another may have taken its place.
        if pool.get(&self.digest).is_some_and(|it| it.strong_count() == 0) {
            pool.remove(&self.digest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u64) -> String {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..300_000).map(|_| random.char('0'..='é')).collect()
    }

    #[test]
    fn texts_share_what_they_have_in_common_wherever_it_stands() {
        let content = noise(1);
        let texts = [format!("{content}é"), format!("{}{content}...", "before ".repeat(99))];
        let [first, second] = texts.each_ref().map(|text| Pieces::new(text));
        let own = second.pieces.iter().filter(|piece| Arc::strong_count(piece) == 1);
        assert!(own.map(|piece| piece.compressed.len()).sum::<usize>() < content.len() / 5);
        assert_eq!([first.text().unwrap(), second.text().unwrap()], texts);
    }

    #[test]
    fn a_piece_goes_with_the_last_text_that_has_it() {
        let [first, second] = [2, 2].map(|seed| Pieces::new(&noise(seed)));
        let digests: Vec<u64> = first.pieces.iter().map(|piece| piece.digest).collect();
        let pooled = || digests.iter().filter(|it| POOL.lock().contains_key(it)).count();
        drop(first);
        assert_eq!(pooled(), digests.len());
        drop(second);
        assert_eq!(pooled(), 0);
    }
}
