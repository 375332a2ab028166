//! The kinds of process, as the engine sees them.

use crate::Ctx;
use crate::client::Client;
use crate::solr::{DataDisk, DataNode};
use crate::wire::{Message, Reply, Tag, Timer};
use crate::zookeeper::{Ensemble, Server};
use riftsim_sim::fact::{Fact, Query};
use riftsim_sim::{CallError, Caller, Connection, Key, Loss, Node, NodeId, Operation, ShardId, Value};

#[derive(Clone)]
pub enum Process {
    Data(Box<DataNode>),
    ZooKeeper(Box<Server>),
    Client(Client),
}

#[derive(Clone)]
pub enum Disk {
    Data(DataDisk),
    ZooKeeper(Ensemble),
    None,
}

impl Process {
    fn data(&self) -> Option<&DataNode> {
        match self {
            Process::Data(node) => Some(node),
            _ => None,
        }
    }
}

impl Node for Process {
    type Message = Message;
    type Reply = Reply;
    type Tag = Tag;
    type Timer = Timer;
    type Disk = Disk;

    fn on_call(&mut self, caller: Caller, message: Message, ctx: &mut Ctx) {
        if let Process::Data(node) = self {
            node.on_call(caller, message, ctx);
        }
    }

    fn on_reply(&mut self, tag: Tag, reply: Result<Reply, CallError>, ctx: &mut Ctx) {
        match (self, tag) {
            (Process::Data(node), tag) => node.on_reply(tag, reply, ctx),
            (_, Tag::Client(operation)) => Client::on_reply(operation, reply, ctx),
            _ => unreachable!("only data nodes and clients make calls"),
        }
    }

    fn on_message(&mut self, from: NodeId, message: Message, ctx: &mut Ctx) {
        if let Process::Data(node) = self {
            node.on_message(from, message, ctx);
        }
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx) {
        match (self, timer) {
            (Process::Data(node), timer) => node.on_timer(timer, ctx),
            (Process::ZooKeeper(server), Timer::SessionCheck(session)) => server.check_session(session, ctx),
            _ => unreachable!("no other process sets a timer"),
        }
    }

    fn on_stream(&mut self, connection: Connection, message: Option<Message>, ctx: &mut Ctx) {
        let packet = message.map(|message| match message {
            Message::ZooKeeper(packet) => *packet,
            _ => unreachable!("only ZooKeeper uses ordered connections"),
        });
        match self {
            Process::Data(node) => node.on_packet(connection, packet, ctx),
            Process::ZooKeeper(server) => server.on_packet(connection, packet, ctx),
            Process::Client(_) => {}
        }
    }

    fn on_operation(&mut self, operation: Operation, ctx: &mut Ctx) {
        if let Process::Client(client) = self {
            client.send(operation, ctx);
        }
    }

    fn on_stop(&mut self, ctx: &mut Ctx) {
        if let Process::Data(node) = self {
            node.stop(ctx);
        }
    }

    fn into_disk(self) -> Disk {
        match self {
            Process::Data(node) => Disk::Data(node.into_disk()),
            Process::ZooKeeper(server) => Disk::ZooKeeper(server.into_disk()),
            Process::Client(_) => Disk::None,
        }
    }

    fn lose(disk: &mut Disk, loss: Loss, ctx: &mut Ctx) {
        // ZooKeeper syncs before it answers, so it has nothing to lose short of its whole disk.
        if let Disk::Data(disk) = disk {
            disk.lose(loss, ctx);
        }
    }

    fn fact(&self, query: Query) -> Option<Fact> {
        self.data()?.fact(query)
    }

    fn value(&self, key: Key) -> Option<Value> {
        self.data()?.value(key)
    }

    fn contents(&self, shard: ShardId) -> Vec<(Key, Value)> {
        self.data().map(|node| node.contents(shard)).unwrap_or_default()
    }

    fn unfinished(&self) -> Option<&'static str> {
        self.data()?.unfinished()
    }
}
