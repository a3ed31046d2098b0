//! Takes `:authority` out of a client's requests.
//!
//! Most plugins are in Go and dial a bare path, which grpc-go then sends as the authority. That is no
//! valid host name, and `h2` would reset every such request. A socket has no use for the header.
//!
//! Headers are compressed against all earlier ones, so each block is decoded and written again.

use std::io;

use loona_hpack::Decoder;
use loona_hpack::encoder::encode_integer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const PREFACE_BYTES: usize = 24;
/// What hyper tells clients, for a frame and for a request's headers alike.
const LARGEST_FRAME: usize = 16 << 10;
/// HTTP/2's default, which hyper keeps.
const TABLE_BYTES: usize = 4096;

const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;

const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;

/// Begins a header that refers to no table and enters none.
const LITERAL: u8 = 0x0;

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

/// Copies a client's side of an HTTP/2 connection, until that ends or is malformed.
pub(super) async fn strip(
    client: impl AsyncRead + Unpin,
    server: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let (mut client, mut preface) = (BufReader::new(client), [0; PREFACE_BYTES]);
    client.read_exact(&mut preface).await?;
    server.write_all(&preface).await?;
    let mut decoder = Decoder::new();
    decoder.set_max_allowed_table_size(TABLE_BYTES);
    loop {
        let mut frame = Frame::read(&mut client).await?;
        if frame.kind == HEADERS {
            let block = whole_block(&frame, &mut client).await?;
            frame.payload = without_authority(&mut decoder, &block)?;
            frame.flags = frame.flags & END_STREAM | END_HEADERS;
        }
        frame.write(server).await?;
    }
}

async fn whole_block(first: &Frame, client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut block = first.header_fragment().ok_or_else(|| malformed("a short frame"))?.to_vec();
    let mut flags = first.flags;
    while flags & END_HEADERS == 0 {
        let next = Frame::read(client).await?;
        if next.kind != CONTINUATION || block.len() + next.payload.len() > LARGEST_FRAME {
            return Err(malformed("unfinished or overlong headers"));
        }
        block.extend(next.payload);
        flags = next.flags;
    }
    Ok(block)
}

fn without_authority(decoder: &mut Decoder<'_>, block: &[u8]) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    let outcome = decoder.decode_with_cb(block, |name, value| {
        // One byte can stand for a long header, so an excess is not even built.
        if *name != *b":authority" && kept.len() <= LARGEST_FRAME {
            kept.push(LITERAL);
            for text in [name, value] {
                kept.extend(encode_integer(text.len(), 7));
                kept.extend_from_slice(&text);
            }
        }
    });
    match outcome {
        Ok(()) if kept.len() <= LARGEST_FRAME => Ok(kept),
        _ => Err(malformed("undecodable or overlong headers")),
    }
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [high, middle, low, kind] = from.read_u32().await?.to_be_bytes();
        let length = usize::from(u16::from_be_bytes([middle, low]));
        if high > 0 || length > LARGEST_FRAME {
            return Err(malformed("an overlong frame"));
        }
        let (flags, stream) = (from.read_u8().await?, from.read_u32().await?);
        let mut payload = vec![0; length];
        from.read_exact(&mut payload).await?;
        Ok(Self { kind, flags, stream, payload })
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let [middle, low] =
            u16::try_from(self.payload.len()).map_err(io::Error::other)?.to_be_bytes();
        let head = [0, middle, low, self.kind, self.flags];
        to.write_all(&[&head, self.stream.to_be_bytes().as_slice(), &self.payload].concat()).await
    }

    /// The payload of a HEADERS frame, less its padding and priority.
    fn header_fragment(&self) -> Option<&[u8]> {
        let mut fragment = self.payload.as_slice();
        if self.flags & PADDED != 0 {
            let (padding, rest) = fragment.split_first()?;
            fragment = rest.get(..rest.len().checked_sub(usize::from(*padding))?)?;
        }
        fragment.get(if self.flags & PRIORITY == 0 { 0 } else { PRIORITY_BYTES }..)
    }
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the client sent {what}"))
}
