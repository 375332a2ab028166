//! Announcing this node under `/live_nodes`, once its previous life's znode has gone.

use crate::Ctx;
use crate::wire::{DISCOVERY, Ticket, Timer};
use crate::zookeeper::{Awaiter, Data, Folder, Name, Path, Response, Session, Write};
use riftsim_sim::Span;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NoSession,
    Waiting,
    Announced,
}

#[derive(Clone, Default)]
pub struct LiveNode {
    stage: Stage,
    ticket: Ticket,
}

fn name(ctx: &Ctx) -> Name {
    Name { node: ctx.node(), ..Name::default() }
}

impl LiveNode {
    pub fn begin(&mut self, session: &mut Session, session_timeout: Span, ctx: &mut Ctx) {
        self.stage = Stage::Waiting;
        ctx.after(session_timeout * 2, Timer::LiveNodeWait(self.ticket.renew()));
        self.on_watch(session, ctx);
    }

    pub fn abandon(&mut self) {
        self.stage = Stage::NoSession;
    }

    pub fn on_watch(&mut self, session: &mut Session, ctx: &mut Ctx) {
        if self.stage != Stage::NoSession {
            session.get(Path::Child(Folder::LiveNodes, name(ctx)), true, Awaiter::LiveNode(self.ticket), ctx);
        }
    }

    /// Returns whether the wait has just ended. No response means that it has timed out.
    pub fn on_response(
        &mut self,
        ticket: Ticket,
        response: Option<Response>,
        session: &mut Session,
        ctx: &mut Ctx,
    ) -> bool {
        match (self.stage, response) {
            _ if ticket != self.ticket => {}
            (Stage::Waiting, Some(Response::Found(Some(_)))) => {
                ctx.note(DISCOVERY, || "waits for its previous session's live node to expire".to_owned());
            }
            (Stage::Waiting, response) => {
                if response.is_none() {
                    session.write(vec![Write::Delete(Folder::LiveNodes, name(ctx))], Awaiter::Nobody, ctx);
                }
                self.stage = Stage::Announced;
                return true;
            }
            // A late request from its previous life can take the name, and then expire with it.
            (Stage::Announced, Some(Response::Found(None))) => LiveNode::create(session, ctx),
            _ => {}
        }
        false
    }

    pub fn create(session: &mut Session, ctx: &mut Ctx) {
        let (folder, name) = (Folder::LiveNodes, name(ctx));
        let create =
            Write::Create { folder, name, data: Data::Empty, is_ephemeral: true, is_sequential: false };
        session.write(vec![create], Awaiter::Nobody, ctx);
    }
}
