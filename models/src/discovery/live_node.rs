//! Announcing this node under `/live_nodes`, once its previous life's znode has gone.

use crate::Ctx;
use crate::wire::{DISCOVERY, Ticket, Timer};
use crate::zookeeper::{Awaiter, Data, Folder, Name, Path, Response, Session, Write};
use riftsim_sim::Span;

#[derive(Clone, Default)]
pub struct LiveNode {
    is_waiting: bool,
    ticket: Ticket,
}

fn name(ctx: &Ctx) -> Name {
    Name { node: ctx.node(), ..Name::default() }
}

impl LiveNode {
    pub fn begin(&mut self, session: &mut Session, session_timeout: Span, ctx: &mut Ctx) {
        self.is_waiting = true;
        ctx.after(session_timeout * 2, Timer::LiveNodeWait(self.ticket.renew()));
        self.on_watch(session, ctx);
    }

    pub fn abandon(&mut self) {
        self.is_waiting = false;
    }

    pub fn on_watch(&mut self, session: &mut Session, ctx: &mut Ctx) {
        if self.is_waiting {
            session.get(Path::Child(Folder::LiveNodes, name(ctx)), true, Awaiter::LiveNode(self.ticket), ctx);
        }
    }

    /// Returns whether the wait is over. No response means that it has timed out.
    pub fn on_response(&mut self, ticket: Ticket, response: Option<Response>, ctx: &mut Ctx) -> bool {
        if ticket != self.ticket || !self.is_waiting {
            return false;
        }
        self.is_waiting = matches!(response, Some(Response::Found(Some(_))));
        if self.is_waiting {
            ctx.note(DISCOVERY, || "waits for its previous session's live node to expire".to_owned());
        }
        !self.is_waiting
    }

    /// Replaces any znode that outlasted the wait.
    pub fn create(session: &mut Session, ctx: &mut Ctx) {
        let (folder, name) = (Folder::LiveNodes, name(ctx));
        session.write(vec![Write::Delete(folder, name)], Awaiter::Nobody, ctx);
        let create =
            Write::Create { folder, name, data: Data::Empty, is_ephemeral: true, is_sequential: false };
        session.write(vec![create], Awaiter::Nobody, ctx);
    }
}
