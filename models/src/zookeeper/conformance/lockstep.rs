//! Takes each step on the model and on the real server, and compares what every client sees.

use super::client::{Change, Client};
use super::coverage::{Case, Coverage};
use super::layout::{Layout, child_name, contents};
use super::requests::{self, Outcome};
use super::steps::{CLIENTS, FOLDERS, Step};
use super::{LONG_TIMEOUT, TICK_TIME};
use crate::zookeeper::ensemble::Notifications;
use crate::zookeeper::protocol::Request;
use crate::zookeeper::tree::Tree;
use crate::zookeeper::{Ensemble, Path, Response, SessionId, Watch, granted_timeout};
use riftsim_sim::{Span, Time};
use std::net::SocketAddr;
use std::time::Instant;

/// One client's session on each side.
struct Twin {
    model: SessionId,
    real: Client,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Exact,
    Any,
}

/// A fired watch. The model does not say how a znode changed, as its clients read it again.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fired {
    Znode(String),
    Children(String),
}

pub struct Lockstep<'a> {
    address: SocketAddr,
    layout: Layout,
    ensemble: Ensemble,
    twins: Vec<Twin>,
    last_session: SessionId,
    started: Instant,
    /// The steps so far, shown if the two sides differ.
    history: String,
    coverage: &'a mut Coverage,
}

impl<'a> Lockstep<'a> {
    pub fn new(address: SocketAddr, seed: u64, coverage: &'a mut Coverage) -> Lockstep<'a> {
        let mut lockstep = Lockstep {
            address,
            layout: Layout { root: format!("/seed-{seed}") },
            ensemble: Ensemble::default(),
            twins: Vec::new(),
            last_session: SessionId::default(),
            #[expect(clippy::disallowed_methods, reason = "the real server expires sessions in real time")]
            started: Instant::now(),
            history: format!("the model (left) and the server (right) differ on seed {seed}, after:"),
            coverage,
        };
        lockstep.twins = (0..CLIENTS).map(|_| lockstep.open()).collect();
        let (client, layout) = (&mut lockstep.twins[0].real, &lockstep.layout);
        requests::create_persistent(client, &layout.root);
        for folder in FOLDERS {
            requests::create_persistent(client, &layout.folder(folder));
        }
        lockstep
    }

    pub fn model(&self) -> &Tree {
        self.ensemble.tree()
    }

    pub fn take(&mut self, client: usize, step: Step) {
        self.history += &format!("\nclient {client}: {step:?}");
        match step {
            Step::Request(request) => self.request(client, request),
            Step::Close => {
                // The server may yet tell it of its own ephemerals' going, but it has stopped listening.
                self.twins[client].real.close();
                self.end_session(client, Case::Close, Case::CloseFiringWatches);
            }
            Step::Expire => {
                self.await_expiry(client);
                self.end_session(client, Case::Expiry, Case::ExpiryFiringWatches);
            }
        }
    }

    /// Compares the whole tree, to catch what no step happened to read.
    pub fn finish(mut self) {
        for folder in FOLDERS {
            self.take(0, Step::Request(Request::List { folder, watch: false }));
            let children = self.model().list(folder).into_iter().map(|name| Path::Child(folder, name));
            for path in children.chain([Path::Folder(folder)]) {
                self.take(0, Step::Request(Request::Get { path, watch: false }));
            }
        }
        self.twins.iter_mut().for_each(|twin| twin.real.close());
    }

    fn now(&self) -> Time {
        Time::default() + Span::micros(self.started.elapsed().as_micros() as u64)
    }

    fn open(&mut self) -> Twin {
        self.last_session.0 += 1;
        self.ensemble.open(self.last_session, LONG_TIMEOUT, self.now());
        let real = Client::open(self.address, LONG_TIMEOUT).expect("a session opens");
        Twin { model: self.last_session, real }
    }

    fn request(&mut self, client: usize, request: Request) {
        let real = requests::perform(&mut self.twins[client].real, &self.layout, &request);
        self.coverage.count_request(&request, &real);
        let (response, notifications) = self.ensemble.serve(self.twins[client].model, request);
        assert_eq!(self.outcome(response), real, "{}", self.history);
        // The requester does not catch up: its events must have come ahead of its response.
        for other in (0..CLIENTS).filter(|&other| other != client) {
            self.twins[other].real.catch_up();
        }
        self.compare_events(&notifications, Order::Exact);
    }

    fn await_expiry(&mut self, client: usize) {
        let (id, timeout) = (self.twins[client].model, granted_timeout(Span::ZERO, TICK_TIME));
        assert!(self.ensemble.resume(id, timeout, self.now()), "{}", self.history);
        let deadline = self.ensemble.deadline(id, TICK_TIME).expect("the session is open");
        self.twins[client].real.fall_silent(self.address, timeout);
        // The two sides' ticks are out of phase, so the server can be first, by less than a tick.
        let early = deadline - self.now();
        assert!(early < TICK_TIME, "{}\nthe server expired the session {early} sooner", self.history);
        self.coverage.record_expiry_delay(self.now() - deadline);
    }

    /// Follows the real session's end on the model, and gives the client a new one.
    fn end_session(&mut self, client: usize, ending: Case, ending_with_events: Case) {
        let id = self.twins[client].model;
        // The server deletes a session's ephemerals in hash order, which no client can rely on.
        let order = if self.model().cleanup(id).len() > 1 { Order::Any } else { Order::Exact };
        let notifications = self.ensemble.end(id);
        self.coverage.count(ending);
        if !notifications.is_empty() {
            self.coverage.count(ending_with_events);
        }

        let credentials = self.twins[client].real.credentials.clone();
        let comeback = Client::resume(self.address, credentials, LONG_TIMEOUT).expect("the server answers");
        let resumes = self.ensemble.resume(id, LONG_TIMEOUT, self.now());
        assert_eq!(resumes, comeback.timeout > Span::ZERO, "{}", self.history);

        self.twins[client] = self.open();
        self.twins.iter_mut().for_each(|twin| twin.real.catch_up());
        self.compare_events(&notifications, order);
    }

    fn compare_events(&mut self, notifications: &Notifications, order: Order) {
        for (client, twin) in self.twins.iter_mut().enumerate() {
            let mut model: Vec<Fired> = notifications
                .iter()
                .filter(|(watcher, _)| *watcher == twin.model)
                .map(|&(_, watch)| match watch {
                    Watch::Znode(path) => Fired::Znode(self.layout.path(path)),
                    Watch::Children(folder) => Fired::Children(self.layout.folder(folder)),
                })
                .collect();
            let mut real: Vec<Fired> = std::mem::take(&mut twin.real.events)
                .into_iter()
                .inspect(|event| self.coverage.count_event(event.change))
                .map(|event| match event.change {
                    Change::ChildrenChanged => Fired::Children(event.path),
                    _ => Fired::Znode(event.path),
                })
                .collect();
            if order == Order::Any {
                model.sort();
                real.sort();
            } else if real.len() > 1 {
                self.coverage.count(Case::SeveralEventsInOrder);
            }
            assert_eq!(model, real, "{}\nin the events of client {client}", self.history);
        }
    }

    fn outcome(&self, response: Response) -> Outcome {
        let real_id = |owner| match self.twins.iter().find(|twin| twin.model == owner) {
            Some(twin) => twin.real.credentials.id,
            None => panic!("{}\nthe model kept an ephemeral of an ended session", self.history),
        };
        match response {
            Response::Found(None) => Outcome::Missing,
            Response::Found(Some(znode)) => Outcome::Found {
                contents: contents(&znode.data),
                version: znode.version.0,
                owner: znode.owner.map(real_id),
            },
            Response::Children(names) => Outcome::Children(names.into_iter().map(child_name).collect()),
            Response::Written(Ok(receipt)) => Outcome::Written {
                created: receipt.created.map(child_name),
                version: receipt.version.map(|version| version.0),
            },
            Response::Written(Err(error)) => Outcome::Refused(error),
        }
    }
}
