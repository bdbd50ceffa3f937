//! Which processes have a sampler: the launched program with its children, the one that `--pid` names,
//! and any other local application for as long as it is connected.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use super::dispatcher::Dispatcher;
use super::peer;
use crate::model::{Attachment, Channel, ConnId, Connection, LocalProcess, ProcessId};
use crate::sampler::{Plan, Prepared, Sampler};
use crate::store::Topic;

/// Each sampler has threads and reads `/proc` ten times a second.
const MAX_SAMPLERS: usize = 64;

#[derive(Default)]
pub(super) struct Samplers {
    /// Absent if this console samples nothing.
    pub(super) plan: Option<Plan>,
    entries: RefCell<Vec<Entry>>,
    /// Connections whose peer has yet to state its pid. It may turn out to be a forwarder, such as socat.
    unproven: RefCell<Vec<(ConnId, LocalProcess, Attachment)>>,
    /// The launched program or the process of `--pid`.
    root: Cell<Option<LocalProcess>>,
    /// The first of the root and its descendants to connect. A script that starts an application is one target with it.
    application: Cell<Option<LocalProcess>>,
    has_told_of_limit: Cell<bool>,
}

struct Entry {
    process: LocalProcess,
    /// The sampler's own connection. The entry goes when that closes.
    conn: ConnId,
    /// Absent once it has been told to finish, and for a launched program, which holds its own.
    sampler: Option<Sampler>,
    /// The connections for whose sake it runs.
    users: Vec<ConnId>,
}

impl Samplers {
    pub(super) fn new(plan: Option<Plan>) -> Self {
        Self {
            plan,
            ..Self::default()
        }
    }

    /// How many samplers have yet to send their last packets.
    pub(super) fn count(&self) -> usize {
        self.entries.borrow().len()
    }

    pub(super) fn is_sampling_root(&self) -> bool {
        let entries = self.entries.borrow();
        entries
            .iter()
            .any(|entry| Some(entry.process) == self.root.get())
    }

    /// Decides whether a new connection belongs to the root's target, and otherwise keeps an eye on it.
    pub(super) fn admit(&self, id: ConnId, connection: &mut Connection) {
        let is_application = matches!(connection.channel, Channel::Armnn | Channel::Annotate);
        let Some(process) = connection
            .process
            .filter(|_| is_application && self.plan.is_some())
        else {
            return;
        };
        let root = self.root.get().filter(|_| self.is_sampling_root());
        if self.application.get().is_none()
            && root.is_some_and(|root| peer::descends(process.pid, root.pid))
        {
            self.application.set(Some(process));
        }
        if root.is_some() && self.application.get() == Some(process) {
            connection.started_by = root.filter(|root| *root != process);
        } else if root != Some(process) {
            // An application that a keeper has held may have run for days, so it is measured from now on.
            let attachment = match connection.taken_over {
                Some(_) => Attachment::Attached,
                None => Attachment::Connected,
            };
            self.unproven.borrow_mut().push((id, process, attachment));
        }
    }

    pub(super) fn closed(&self, conn: ConnId) {
        self.unproven.borrow_mut().retain(|(id, ..)| *id != conn);
        self.entries.borrow_mut().retain_mut(|entry| {
            if entry.users.extract_if(.., |user| *user == conn).count() > 0
                && entry.users.is_empty()
            {
                entry.sampler = None;
            }
            entry.conn != conn
        });
    }

    /// Tells every sampler to finish, and starts no more.
    pub(super) fn finish(&self) {
        self.unproven.borrow_mut().clear();
        for entry in self.entries.borrow_mut().iter_mut() {
            entry.sampler = None;
        }
    }
}

impl Dispatcher {
    /// Starts a sampler on the peer of `conn`, once the peer has shown that it speaks for itself.
    pub(super) fn sample_peer(self: &Rc<Self>, conn: ConnId) {
        let samplers = &self.samplers;
        let Some(index) = samplers
            .unproven
            .borrow()
            .iter()
            .position(|(id, ..)| *id == conn)
        else {
            return;
        };
        let Some(stated_pid) = self.with_engine(|engine| engine.stated_pid(conn)) else {
            return;
        };
        let (_, process, attachment) = samplers.unproven.borrow_mut().swap_remove(index);
        if stated_pid != process.own_pid {
            return;
        }

        let is_running = |entry: &&mut Entry| entry.process == process && entry.sampler.is_some();
        if let Some(entry) = samplers.entries.borrow_mut().iter_mut().find(is_running) {
            return entry.users.push(conn);
        }
        if samplers.count() >= MAX_SAMPLERS {
            if !samplers.has_told_of_limit.replace(true) {
                let limit = format!(
                    "{MAX_SAMPLERS} processes are measured at once; more have no Process counters"
                );
                self.note(Topic::Warning, limit);
            }
            return;
        }
        // A process that has ended by now needs no sampler.
        _ = self.sample(process, attachment, vec![conn]);
    }

    /// Starts the sampler of `--pid`.
    pub(super) fn attach(self: &Rc<Self>, pid: ProcessId) -> io::Result<()> {
        let process = peer::process(pid.0 as i32)
            .ok_or_else(|| io::Error::other("there is no such process"))?;
        self.samplers.root.set(Some(process));
        self.sample(process, Attachment::Attached, Vec::new())
    }

    fn sample(
        self: &Rc<Self>,
        process: LocalProcess,
        attachment: Attachment,
        users: Vec<ConnId>,
    ) -> io::Result<()> {
        let plan = self.samplers.plan.clone().unwrap_or_default();
        let prepared = Sampler::prepare(ProcessId(process.pid as u32), attachment, None, plan)?;
        let (sampler, conn) = self.connect_sampler(prepared, process)?;
        self.samplers.entries.borrow_mut().push(Entry {
            process,
            conn,
            sampler: Some(sampler),
            users,
        });
        Ok(())
    }

    /// Starts the sampler of a program that has just been launched. The caller must tell it when the program ends.
    pub(super) fn sample_launched(
        self: &Rc<Self>,
        prepared: Prepared,
        pid: i32,
    ) -> io::Result<Sampler> {
        let process =
            peer::process(pid).ok_or_else(|| io::Error::other("/proc does not list it"))?;
        let (sampler, conn) = self.connect_sampler(prepared, process)?;
        self.samplers.root.set(Some(process));
        self.samplers.application.set(None);
        self.samplers.entries.borrow_mut().push(Entry {
            process,
            conn,
            sampler: None,
            users: Vec::new(),
        });
        Ok(sampler)
    }

    fn connect_sampler(
        self: &Rc<Self>,
        prepared: Prepared,
        process: LocalProcess,
    ) -> io::Result<(Sampler, ConnId)> {
        let (sampler, socket) = prepared.start()?;
        let connection = Connection {
            process: Some(process),
            ..Connection::new(Channel::Process, format!("/proc/{}", process.pid))
        };
        let conn = self.adopt(OwnedFd::from(socket).into(), connection)?;
        // The first selection waits for the sampler's list of counters, which is in the socket already.
        // Left to its turn, that list could come after a busy timeline, or after a brief program's end.
        self.read_now(conn);
        Ok((sampler, conn))
    }
}
