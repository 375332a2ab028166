//! The election recipe: ephemeral sequential znodes, each watching the one before it.

use super::protocol::{Data, Folder, Name, Path, Receipt, Response, Write};
use super::session::{Awaiter, Session};
use crate::Ctx;
use crate::wire::Ticket;

#[derive(Clone, Copy)]
enum Place {
    Outside,
    Joining,
    Behind { name: Name, has_waited: bool },
    First(Name),
}

/// This node has reached the head of the queue.
pub struct Head {
    /// Someone was ahead of it.
    pub has_waited: bool,
}

#[derive(Clone)]
pub struct Queue {
    folder: Folder,
    place: Place,
    ticket: Ticket,
}

impl Queue {
    pub fn new(folder: Folder) -> Queue {
        Queue { folder, place: Place::Outside, ticket: Ticket::default() }
    }

    /// A write that makes a multi fail unless this node is still first.
    pub fn guard(&self) -> Option<Write> {
        match self.place {
            Place::First(name) => Some(Write::CheckExists(self.folder, name)),
            _ => None,
        }
    }

    pub fn join(&mut self, session: &mut Session, ctx: &mut Ctx) {
        self.leave(session, ctx);
        self.place = Place::Joining;
        let name = session.own_name(ctx);
        let create = Write::Create {
            folder: self.folder,
            name,
            data: Data::Empty,
            is_ephemeral: true,
            is_sequential: true,
        };
        session.write(vec![create], self.awaiter(), ctx);
    }

    pub fn leave(&mut self, session: &mut Session, ctx: &mut Ctx) {
        if let Place::Behind { name, .. } | Place::First(name) = self.place {
            self.delete(name, session, ctx);
        }
        self.place = Place::Outside;
        self.ticket.renew();
    }

    pub fn on_watch(&mut self, session: &mut Session, ctx: &mut Ctx) {
        if let Place::Behind { .. } = self.place {
            session.list(self.folder, false, self.awaiter(), ctx);
        }
    }

    pub fn on_response(
        &mut self,
        ticket: Ticket,
        response: Response,
        session: &mut Session,
        ctx: &mut Ctx,
    ) -> Option<Head> {
        match (response, self.place) {
            (Response::Written(Ok(Receipt { created: Some(name), .. })), _) if ticket != self.ticket => {
                self.delete(name, session, ctx)
            }
            _ if ticket != self.ticket => {}
            (Response::Written(Ok(Receipt { created: Some(name), .. })), Place::Joining) => {
                self.place = Place::Behind { name, has_waited: false };
                self.on_watch(session, ctx);
            }
            // The predecessor went before it could be watched.
            (Response::Found(None), _) => self.on_watch(session, ctx),
            (Response::Children(names), Place::Behind { name, has_waited }) => {
                // A repeated create leaves an earlier znode of this session's behind.
                let (strays, ahead): (Vec<Name>, Vec<Name>) = names
                    .into_iter()
                    .filter(|other| *other < name)
                    .partition(|other| other.session == name.session);
                strays.into_iter().for_each(|stray| self.delete(stray, session, ctx));
                let Some(&predecessor) = ahead.last() else {
                    self.place = Place::First(name);
                    return Some(Head { has_waited });
                };
                self.place = Place::Behind { name, has_waited: true };
                session.get(Path::Child(self.folder, predecessor), true, self.awaiter(), ctx);
            }
            _ => {}
        }
        None
    }

    fn awaiter(&self) -> Awaiter {
        Awaiter::Queue(self.folder, self.ticket)
    }

    fn delete(&self, name: Name, session: &mut Session, ctx: &mut Ctx) {
        session.write(vec![Write::Delete(self.folder, name)], Awaiter::Nobody, ctx);
    }
}
