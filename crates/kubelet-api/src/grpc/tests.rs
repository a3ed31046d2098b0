use std::path::{Path, PathBuf};
use std::time::Duration;

use loona_hpack::Encoder;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::device_plugin::{GET_OPTIONS, REGISTER, RegisterRequest};
use crate::{CallError, Code, Peer, Routes, socket};

const PATIENCE: Duration = Duration::from_mins(1);

/// Serves registration at a path that is too long for a socket's address.
fn server(dir: &Path) -> (PathBuf, mpsc::UnboundedReceiver<String>) {
    let path = dir.join("d".repeat(120)).join("kubelet.sock");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    let (sender, registered) = mpsc::unbounded_channel();
    let routes = Routes::default().unary(&REGISTER, move |request: RegisterRequest| {
        sender.send(request.resource_name).unwrap();
        async { Ok(()) }
    });
    tokio::spawn(routes.serve(socket::listen(&path).unwrap()));
    (path, registered)
}

fn request(resource: &str) -> RegisterRequest {
    RegisterRequest { resource_name: resource.into(), ..Default::default() }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

fn opening() -> Vec<u8> {
    [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frame(4, 0, 0, &[])].concat()
}

#[tokio::test]
async fn a_refusal_is_told_from_an_absent_peer() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut registered) = server(dir.path());
    Peer::at(&path).call(&REGISTER, request("a/b"), PATIENCE).await.unwrap();
    assert_eq!(registered.recv().await.unwrap(), "a/b");

    let unknown = Peer::at(&path).call(&GET_OPTIONS, (), PATIENCE).await;
    assert!(matches!(unknown, Err(CallError::Refused(it)) if it.code() == Code::Unimplemented));
    let absent = Peer::at(&dir.path().join("none")).call(&GET_OPTIONS, (), PATIENCE).await;
    assert!(matches!(absent, Err(CallError::Unreachable(_))));
}

#[tokio::test]
async fn a_client_that_sends_the_socket_s_path_as_its_authority_is_served() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut registered) = server(dir.path());
    let (mut bytes, mut encoder) = (opening(), Encoder::new());
    for (stream, authority) in [(1, "/var/lib/kubelet.sock"), (3, "%2Fvar%2Flib%2Fkubelet.sock")] {
        let headers = [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", "/v1beta1.Registration/Register"),
            (":authority", authority),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
        ];
        let block =
            encoder.encode(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        // Padded, with a priority, and in two parts.
        let (first, rest) = block.split_at(3);
        bytes.extend(frame(1, 0x28, stream, &[&[2, 0, 0, 0, 0, 9], first, &[0, 0]].concat()));
        bytes.extend(frame(9, 4, stream, rest));
        let message = request(&stream.to_string()).encode_to_vec();
        let length = u32::try_from(message.len()).unwrap().to_be_bytes();
        bytes.extend(frame(0, 1, stream, &[&[0], length.as_slice(), &message].concat()));
    }
    let mut client = socket::connect(&path).await.unwrap();
    client.write_all(&bytes).await.unwrap();
    let both = async { [registered.recv().await.unwrap(), registered.recv().await.unwrap()] };
    let mut both = tokio::time::timeout(PATIENCE, both).await.unwrap();
    both.sort();
    assert_eq!(both, ["1", "3"]);
}

#[tokio::test]
async fn a_malformed_client_is_dropped_and_the_next_is_served() {
    let dir = tempfile::tempdir().unwrap();
    let (path, _registered) = server(dir.path());
    let bad_padding = frame(1, 0xc, 1, &[200]);
    let cut_table_size = frame(1, 4, 1, &[0x3f]);
    let overlong = vec![0xff; 9];
    for bad in [bad_padding, cut_table_size, overlong] {
        let mut client = socket::connect(&path).await.unwrap();
        client.write_all(&[opening(), bad].concat()).await.unwrap();
        let mut rest = Vec::new();
        assert!(tokio::time::timeout(PATIENCE, client.read_to_end(&mut rest)).await.is_ok());
    }
    Peer::at(&path).call(&REGISTER, request("a/b"), PATIENCE).await.unwrap();
}
