//! One member's copy of the state: spreading it, and the leader's duties once it has converged.

use super::rules::GossipRules;
use super::state::{MemberId, State, Status};
use super::{Message, Rumour};
use crate::Ctx;
use crate::discovery::NodeSet;
use crate::wire::DISCOVERY;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Membership {
    pub me: MemberId,
    pub state: Arc<State>,
    /// Who is known to have this very state.
    seen: NodeSet,
    /// Derived from `state`.
    pub unreachable: BTreeSet<MemberId>,
    pub removed: BTreeSet<MemberId>,
    pub has_changed: bool,
}

impl Membership {
    pub fn new(me: MemberId, Rumour { state, seen }: Rumour) -> Membership {
        let mut membership = Membership {
            me,
            state: Arc::default(),
            seen: NodeSet::default(),
            unreachable: BTreeSet::new(),
            removed: BTreeSet::new(),
            has_changed: true,
        };
        membership.adopt(state, seen);
        membership
    }

    pub fn rumour(&self) -> Rumour {
        Rumour { state: self.state.clone(), seen: self.seen.clone() }
    }

    pub fn change(&mut self, edit: impl FnOnce(&mut State)) {
        let mut state = State::clone(&self.state);
        edit(&mut state);
        state.tick(self.me);
        self.adopt(Arc::new(state), NodeSet::default());
    }

    fn adopt(&mut self, state: Arc<State>, seen: NodeSet) {
        self.removed
            .extend(self.state.members().map(|member| member.0).filter(|&id| state.status(id).is_none()));
        (self.unreachable, self.state, self.seen) = (state.unreachable(), state, seen);
        self.seen.insert(self.me.node);
        self.has_changed = true;
    }

    pub fn status(&self) -> Option<Status> {
        self.state.status(self.me)
    }

    /// Gossip runs three times as fast until half the members have the state.
    pub fn is_news(&self) -> bool {
        self.seen.iter().count() < self.state.members().len() / 2
    }

    pub fn has_converged(&self) -> bool {
        self.state.members().all(|(id, status)| !status.is_up() || self.seen.contains(id.node))
            && self.unreachable.iter().all(|&id| id == self.me || self.state.status(id) == Some(Status::Down))
    }

    /// Tells one reachable member, most often one that has not heard.
    pub fn spread(&self, ctx: &mut Ctx) {
        let peers = || self.state.members().map(|member| member.0).filter(|&id| self.may_tell(id));
        let is_behind = |id: &MemberId| !self.seen.contains(id.node);
        let only_behind = peers().any(|id| is_behind(&id)) && ctx.random().chance(4, 5);
        let candidates = || peers().filter(|id| !only_behind || is_behind(id));
        let Some(peer) = candidates().nth(ctx.random().below(candidates().count() as u64) as usize) else {
            return;
        };
        if is_behind(&peer) { self.tell(peer, ctx) } else { self.tell_clock(peer, ctx) }
    }

    pub fn tell(&self, peer: MemberId, ctx: &mut Ctx) {
        if self.may_tell(peer) {
            ctx.send(
                peer.node,
                Message::Gossip { from: self.me, to: peer.uid, rumour: Box::new(self.rumour()) },
            );
        }
    }

    fn tell_clock(&self, peer: MemberId, ctx: &mut Ctx) {
        if self.may_tell(peer) {
            ctx.send(peer.node, Message::Clock { from: self.me, of: self.state.clone() });
        }
    }

    fn may_tell(&self, peer: MemberId) -> bool {
        peer != self.me && !self.unreachable.contains(&peer)
    }

    fn heeds(&self, peer: MemberId) -> bool {
        self.state.status(peer).is_some() && !self.state.is_reported_by(self.me, peer)
    }

    fn age(&self, other: &Arc<State>) -> Option<Ordering> {
        if Arc::ptr_eq(&self.state, other) { Some(Ordering::Equal) } else { self.state.age(other) }
    }

    pub fn on_clock(&self, from: MemberId, theirs: &Arc<State>, ctx: &mut Ctx) {
        match self.age(theirs) {
            Some(Ordering::Equal) => {}
            _ if !self.heeds(from) => {}
            Some(Ordering::Less) => self.tell_clock(from, ctx),
            Some(Ordering::Greater) | None => self.tell(from, ctx),
        }
    }

    pub fn on_gossip(&mut self, from: MemberId, Rumour { state, seen }: Rumour, ctx: &mut Ctx) {
        if !self.heeds(from) || state.status(self.me).is_none() {
            return;
        }
        let age = self.age(&state);
        let sender_is_behind = matches!(age, Some(Ordering::Greater) | None) || !seen.contains(self.me.node);
        match age {
            Some(Ordering::Equal) => self.seen.add_all(&seen),
            Some(Ordering::Greater) => {}
            Some(Ordering::Less) => self.adopt(state, seen),
            None => self.adopt(Arc::new(self.state.merge(&state)), NodeSet::default()),
        }
        if sender_is_behind {
            self.tell(from, ctx);
        }
    }

    /// Returns whether the joiner is now a member. An earlier life at its address must go first.
    pub fn admit(&mut self, joiner: MemberId, ctx: &mut Ctx) -> bool {
        let me = self.me;
        let at_address = self.state.members().map(|member| member.0).filter(|id| id.node == joiner.node);
        let earlier_lives: Vec<_> = at_address.filter(|&id| id != joiner).collect();
        if self.state.status(joiner).is_some() || self.removed.contains(&joiner) {
            return self.state.status(joiner).is_some();
        }
        for &earlier in &earlier_lives {
            self.down(earlier, "it is joining again", ctx);
            // Nobody watches a member that never came up, and only the unreachable are removed.
            if !self.state.is_reported(earlier) {
                self.change(|state| state.report(me, earlier, false));
            }
        }
        if earlier_lives.is_empty() {
            self.change(|state| state.set_status(joiner, Status::Joining));
        }
        earlier_lives.is_empty()
    }

    pub fn down(&mut self, id: MemberId, reason: &str, ctx: &mut Ctx) {
        if self.state.status(id).is_some_and(|status| status != Status::Down) {
            ctx.announce(DISCOVERY, crate::catalog::MEMBER_DOWNED, || {
                format!("{}, because {reason}", id.node)
            });
            self.change(|state| state.set_status(id, Status::Down));
        }
    }

    /// The first reachable member that is up, or else joining, promotes and removes members.
    pub fn lead(&mut self, rules: &GossipRules) {
        let members = || self.state.members();
        if members().all(|(_, status)| status.is_up()) || !self.has_converged() {
            return;
        }
        let able = members().filter(|&(id, status)| {
            status != Status::Down && (id == self.me || !self.unreachable.contains(&id))
        });
        if able.min_by_key(|&(id, status)| (!status.is_up(), id)).is_none_or(|leader| leader.0 != self.me) {
            return;
        }
        let voters =
            members().filter(|&(id, status)| status != Status::Down && rules.is_voter(id.node)).count();
        let joiners: Vec<_> =
            members().filter(|member| member.1 == Status::Joining && voters >= rules.quorum()).collect();
        let departed: Vec<_> =
            members().filter(|&(id, status)| status == Status::Down && self.state.is_reported(id)).collect();
        let youngest = members()
            .filter_map(|member| if let Status::Up(number) = member.1 { Some(number) } else { None })
            .max();
        if !joiners.is_empty() || !departed.is_empty() {
            self.change(|state| {
                for ((id, _), number) in joiners.into_iter().zip(youngest.unwrap_or(0) + 1..) {
                    state.set_status(id, Status::Up(number));
                }
                departed.into_iter().for_each(|(id, _)| state.remove(id));
            });
        }
    }
}
