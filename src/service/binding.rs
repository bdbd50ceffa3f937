//! Getting a socket name or a port to listen on, and what to say when it is taken.

use std::{fs, io};

use socket2::Socket;

use super::keeper;
use crate::model::text;
use crate::net::Address;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{address} is taken, {holder}. Stop that, or choose another {remedy}")]
    Taken {
        address: Address,
        holder: String,
        remedy: &'static str,
    },
    #[error("cannot listen on {address}: {why}")]
    Other { address: Address, why: io::Error },
}

/// Listens on `address`. If that is in use, the error names the process that has it.
pub(crate) fn listen(address: &Address) -> Result<Socket, ListenError> {
    address
        .listen()
        .or_else(|why| match address {
            // A keeper may listen there for a program that `gatorscope exec` started. It may also just have stopped.
            Address::Padded(name) => {
                keeper::share_listener(name).map_or_else(|| address.listen(), Ok)
            }
            _ => Err(why),
        })
        .map_err(|why| match (why.kind(), address.sun_path()) {
            (io::ErrorKind::AddrInUse, path) => ListenError::Taken {
                address: address.clone(),
                holder: path
                    .as_deref()
                    .and_then(holder_of)
                    .unwrap_or("probably by gatord, GatordMock or another gatorscope".into()),
                remedy: if path.is_some() {
                    "name with -n"
                } else {
                    "port"
                },
            },
            _ => ListenError::Other {
                address: address.clone(),
                why,
            },
        })
}

/// Whether any process listens on this address. We do not connect to find out, because that would appear there as a
/// target.
pub(crate) fn is_listening(address: &Address) -> bool {
    address
        .listen()
        .is_err_and(|why| why.kind() == io::ErrorKind::AddrInUse)
}

/// Finds the process that listens on an abstract name. It reads `/proc`, because connecting to learn the pid
/// would show up in that process as a target.
fn holder_of(sun_path: &[u8]) -> Option<String> {
    const LISTENING: &str = "00010000";
    let name = String::from_utf8_lossy(sun_path).replace('\0', "@");
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").ok()?).into_owned();
    let rows = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let link = rows.into_iter().find_map(|row| match row[..] {
        [_, _, _, LISTENING, _, _, inode, path] if path == name => {
            Some(format!("socket:[{inode}]"))
        }
        _ => None,
    })?;
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let mut fds = fs::read_dir(process.path().join("fd")).ok()?.flatten();
        fds.find(|fd| fs::read_link(fd.path()).is_ok_and(|to| to.as_os_str() == link.as_str()))?;
        let name = text::clean(fs::read(process.path().join("comm")).ok()?.trim_ascii_end());
        Some(format!("by {name} (pid {})", process.file_name().display()))
    })
}
