//! Socket addresses, for both ends of every protocol.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

pub(crate) use crate::preload::ARMNN_NAME;

pub(crate) const ANNOTATE_NAME: &str = "streamline-annotate";
pub(crate) const DRIVER_NAME: &str = "mali-utgard";
pub(crate) const GATORD_PORT: u16 = 8080;
/// The longest abstract socket name: the 108 bytes of `sun_path`, less the leading NUL.
pub(crate) const MAX_NAME: usize = 107;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How many callers may wait to be accepted.
pub(crate) const BACKLOG: usize = 4096;

/// Where a socket listens or connects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An abstract name whose trailing NULs, to the end of `sun_path`, are part of it.
    Padded(String),
    /// An abstract name of its own length.
    Exact(String),
    /// A host name or address, and a port.
    Tcp(String, u16),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Padded(name) | Self::Exact(name) => write!(f, "@{}", name.escape_debug()),
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Tcp(address.ip().to_string(), address.port())
    }
}

impl Address {
    /// This port of 127.0.0.1. Listening on port 0 takes any that is free.
    pub fn loopback(port: u16) -> Self {
        Self::Tcp(Ipv4Addr::LOCALHOST.to_string(), port)
    }

    /// Reads `HOST:PORT`, `[V6]:PORT`, or a host alone if there is a default port.
    pub fn parse_tcp(text: &str, default_port: Option<u16>) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, port.parse().ok()?)
            }
            _ => (text, default_port?),
        };
        let host = host.trim_matches(['[', ']']);
        if host.is_empty() || host.contains(char::is_control) {
            return None;
        }
        Some(Self::Tcp(host.into(), port))
    }

    /// An abstract address as the kernel has it.
    pub(crate) fn sun_path(&self) -> Option<Vec<u8>> {
        match self {
            Self::Padded(name) => {
                let mut path = [b"\0", name.as_bytes()].concat();
                path.resize(1 + MAX_NAME, 0);
                Some(path)
            }
            Self::Exact(name) => Some([b"\0", name.as_bytes()].concat()),
            Self::Tcp(..) => None,
        }
    }

    fn unix(&self, kind: Type) -> io::Result<(Socket, SockAddr)> {
        let path = self.sun_path().unwrap_or_default();
        Ok((
            Socket::new(Domain::UNIX, kind, None)?,
            SockAddr::unix(std::ffi::OsStr::from_bytes(&path))?,
        ))
    }

    /// Binds the address, and returns a blocking socket that accepts streams.
    pub fn listen(&self) -> io::Result<Socket> {
        let socket = match self {
            Self::Tcp(host, port) => TcpListener::bind((host.as_str(), *port))?.into(),
            _ => {
                let (socket, address) = self.unix(Type::STREAM)?;
                socket.bind(&address)?;
                socket
            }
        };
        Socket::listen(&socket, BACKLOG as i32)?;
        Ok(socket)
    }

    /// Binds an abstract name for datagrams.
    pub(crate) fn receive_datagrams(&self) -> io::Result<Socket> {
        let (socket, address) = self.unix(Type::DGRAM)?;
        socket.bind(&address)?;
        Ok(socket)
    }

    /// Connects to an abstract name. It fails rather than waits if the listener's backlog is full.
    pub(crate) fn connect_at_once(&self) -> io::Result<Socket> {
        let (socket, address) = self.unix(Type::STREAM.nonblocking())?;
        socket.connect(&address)?;
        Ok(socket)
    }

    /// Blocks for a few seconds at most, apart from looking up a name.
    pub fn connect(&self) -> io::Result<Socket> {
        let Self::Tcp(host, port) = self else {
            let (socket, address) = self.unix(Type::STREAM)?;
            // A listener whose backlog is full would otherwise hold us for ever.
            socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
            socket.connect(&address)?;
            socket.set_write_timeout(None)?;
            return Ok(socket);
        };

        let mut last_error = io::ErrorKind::AddrNotAvailable.into();
        for address in (host.as_str(), *port).to_socket_addrs()? {
            match std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    let socket = Socket::from(stream);
                    tune_tcp(&socket)?;
                    return Ok(socket);
                }
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

/// Turns off Nagle's delay, and sets keepalives so that a board that loses power is noticed after about a minute.
pub(crate) fn tune_tcp(socket: &Socket) -> io::Result<()> {
    let probes = socket2::TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(5))
        .with_retries(6);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&probes)
}

/// The two sockets that Arm's annotate library dials.
#[derive(Clone, Debug)]
pub struct AnnotateSockets {
    /// Each thread sends its stream here.
    pub data: Address,
    /// The library's own connection, which carries no annotations.
    pub parent: Address,
}

impl AnnotateSockets {
    /// The abstract names `name` and `name-parent`.
    pub fn named(name: &str) -> Self {
        Self {
            data: Address::Exact(name.into()),
            parent: Address::Exact(format!("{name}-parent")),
        }
    }

    /// The sockets to listen on beside a socket called `name`. They are the ones that Arm's library dials if
    /// `name` is the `usual` one, and otherwise `name-annotate`, so that a private name keeps them private too.
    pub(crate) fn beside(name: &str, usual: &str) -> Self {
        if name == usual {
            Self::named(ANNOTATE_NAME)
        } else {
            Self::named(&format!("{name}-annotate"))
        }
    }
}

/// Everything between a counter driver and its console.
#[derive(Clone, Debug)]
pub(crate) struct DriverSockets {
    pub(crate) setup: Address,
    pub(crate) startup: Address,
    pub(crate) annotate: AnnotateSockets,
}

impl DriverSockets {
    pub(crate) fn named(name: &str) -> Self {
        Self {
            setup: Address::Padded(format!("{name}-setup")),
            startup: Address::Padded(format!("{name}-startup")),
            annotate: AnnotateSockets::beside(name, DRIVER_NAME),
        }
    }
}
