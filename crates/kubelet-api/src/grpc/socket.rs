//! Unix sockets at paths of any length.
//!
//! A socket's address holds 107 bytes, so each is reached through a descriptor of its folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

/// Listens at `path`, in place of any file that is there.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let (_folder, address) = shorten(path)?;
    match fs::remove_file(&address) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => UnixListener::bind(address),
    }
}

/// Connects to the socket at `path`.
pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    let (_folder, address) = shorten(path)?;
    UnixStream::connect(address).await
}

/// The address holds for as long as the folder is open.
fn shorten(path: &Path) -> io::Result<(File, PathBuf)> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
    let folder = File::open(folder)?;
    let address = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
    Ok((folder, address))
}
