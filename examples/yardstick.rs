//! The engine's speed on the workload that other simulators are measured on.
//!
//! Eight closed-loop clients write to one leader, which forwards to four followers and replies
//! after their four acknowledgements: ten messages a write. Latency is uniform from 1 to 10 ms,
//! and each write is a call with a timeout of one second.
//!
//! Arguments: writes for each client (12,500), runs (1), and `calls` to make every forward a call too.

use riftsim::fact::{Fact, FactSpec, Query};
use riftsim::*;
use std::sync::Arc;

const FOLLOWERS: usize = 4;
const CLIENTS: usize = 8;
const LEADER: NodeId = NodeId::new(0);
const TIMEOUT: Span = Span::secs(1);

struct Yardstick {
    writes: u64,
    forwards_are_calls: bool,
}

#[derive(Clone, Debug)]
enum Message {
    Write,
    Forward { client: NodeId },
    Stored { client: NodeId },
}

impl Traced for Message {
    fn layer(&self) -> &'static str {
        "replication"
    }
}

#[derive(Clone)]
enum Peer {
    /// By client node: who awaits a reply, and how many followers have yet to answer.
    Leader {
        open: Vec<Option<(Caller, usize)>>,
        forwards_are_calls: bool,
    },
    Follower,
    Client {
        writes_left: u64,
    },
}

impl Model for Yardstick {
    type Node = Peer;

    const PRESETS: &[Preset] =
        &[Preset { name: "yardstick", kind: PresetKind::Site, summary: "", extends: None, settings: "" }];
    const FACTS: &[FactSpec] = &[];

    fn build(_: &mut Topology, settings: &Settings) -> Result<Self, Problem> {
        let table = &settings.sites[0].table;
        Ok(Yardstick {
            writes: table.require("writes")?.whole(1..=u32::MAX.into())?,
            forwards_are_calls: table.require("calls")?.flag()?,
        })
    }

    fn boot(&self, topology: &Arc<Topology>, _: Option<()>, ctx: &mut Context<Peer>) -> Peer {
        match ctx.node().index() {
            0 => Peer::Leader {
                open: vec![None; topology.node_ids().len()],
                forwards_are_calls: self.forwards_are_calls,
            },
            1..=FOLLOWERS => Peer::Follower,
            _ => {
                ctx.call(LEADER, Message::Write, TIMEOUT, Message::Write);
                Peer::Client { writes_left: self.writes }
            }
        }
    }
}

impl Node for Peer {
    type Message = Message;
    type Reply = ();
    type Tag = Message;
    type Timer = Message;
    type Disk = ();

    fn on_call(&mut self, caller: Caller, _: Message, ctx: &mut Context<Self>) {
        let Peer::Leader { open, forwards_are_calls } = self else { return ctx.reply(caller, ()) };
        let client = caller.node();
        open[client.index()] = Some((caller, FOLLOWERS));
        for follower in (1..=FOLLOWERS).map(NodeId::new) {
            if *forwards_are_calls {
                ctx.call(follower, Message::Forward { client }, TIMEOUT, Message::Stored { client });
            } else {
                ctx.send(follower, Message::Forward { client });
            }
        }
    }

    fn on_message(&mut self, _: NodeId, message: Message, ctx: &mut Context<Self>) {
        match message {
            Message::Forward { client } => ctx.send(LEADER, Message::Stored { client }),
            stored => self.on_reply(stored, Ok(()), ctx),
        }
    }

    fn on_reply(&mut self, tag: Message, reply: Result<(), CallError>, ctx: &mut Context<Self>) {
        reply.expect("no call times out");
        match (self, tag) {
            (Peer::Leader { open, .. }, Message::Stored { client }) => {
                let (caller, unanswered) =
                    open[client.index()].as_mut().expect("the client has a write open");
                *unanswered -= 1;
                if *unanswered == 0 {
                    ctx.reply(*caller, ());
                }
            }
            (Peer::Client { writes_left }, _) => {
                *writes_left -= 1;
                if *writes_left > 0 {
                    ctx.call(LEADER, Message::Write, TIMEOUT, Message::Write);
                }
            }
            _ => unreachable!(),
        }
    }

    fn on_operation(&mut self, _: Operation, _: &mut Context<Self>) {
        unreachable!("these clients drive themselves");
    }

    fn into_disk(self) {}

    fn lose(_: &mut (), _: Loss, _: &mut Context<Self>) {}

    fn fact(&self, _: Query) -> Option<Fact> {
        None
    }

    fn value(&self, _: Key) -> Option<Value> {
        None
    }

    fn contents(&self, _: ShardId) -> Vec<(Key, Value)> {
        Vec::new()
    }
}

fn main() -> anyhow::Result<()> {
    let argument =
        |index, default| std::env::args().nth(index).map_or(Ok(default), |text| text.parse::<u64>());
    let (writes, runs) = (argument(1, 12_500)?, argument(2, 1)?);
    let calls = std::env::args().nth(3).is_some_and(|mode| mode == "calls");
    let text = format!(
        r#"
        cluster = {{ preset = "yardstick", nodes = {}, writes = {writes}, calls = {calls} }}
        network = {{ latency = "1ms..10ms", tail_latency = "0s" }}
        "#,
        1 + FOLLOWERS + CLIENTS
    );
    let scenario = Scenario::<Yardstick>::parse("yardstick", &text, &[])?;

    #[expect(clippy::disallowed_methods, reason = "this is the measurement")]
    let started = std::time::Instant::now();
    let mut messages = 0;
    for seed in 0..runs {
        let mut world = scenario.world(seed);
        world.topology().sites[0].data_nodes.clone().into_iter().for_each(|node| world.start(node));
        world.run_until_idle();
        std::hint::black_box(world.digest());
        messages += world.traffic().messages;
    }
    let elapsed = started.elapsed();
    assert_eq!(messages, runs * writes * CLIENTS as u64 * 10);
    let name = if calls { "riftsim-all-calls" } else { "riftsim" };
    println!("{name} {:.0} messages/s", messages as f64 / elapsed.as_secs_f64());
    Ok(())
}
