//! A run's trace, cut down to what a reader wants.

use riftsim_sim::{Cause, RecordKind, Run, Trace};
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Steps, faults and the protocols' decisions, and the life of any key in a violation.
    Events,
    /// Also the life of every key.
    Writes,
    /// Also every message and timer, each with its cause.
    All,
}

#[derive(serde::Serialize)]
pub struct TraceLine {
    id: usize,
    cause: Cause,
    seconds: f64,
    node: Option<String>,
    layer: &'static str,
    operation: Option<usize>,
    fault: Option<usize>,
    text: String,
    #[serde(skip)]
    marker: char,
}

pub fn trace_lines(trace: &Trace, run: &Run, detail: Detail) -> Vec<TraceLine> {
    let implicated: Vec<_> = run.violations.iter().filter_map(|violation| violation.key).collect();
    let lines = trace.records.iter().zip(1..).filter_map(|(record, id)| {
        let is_implicated = record.key.is_some_and(|key| implicated.contains(&key));
        let needed = match record.kind {
            RecordKind::Script
            | RecordKind::Fault
            | RecordKind::Moment
            | RecordKind::Fact
            | RecordKind::Note => Detail::Events,
            RecordKind::Delivery | RecordKind::Timer => Detail::All,
            _ if is_implicated => Detail::Events,
            _ if record.key.is_some() => Detail::Writes,
            _ => Detail::All,
        };
        (needed <= detail).then(|| TraceLine {
            id,
            cause: record.cause,
            seconds: trace.time(record).as_secs_f64(),
            node: record.node.map(|node| trace.name(node)),
            layer: record.layer,
            operation: record.operation.map(|operation| operation.index()),
            fault: record.fault.map(|fault| fault.index() + 1),
            text: trace.text(record),
            marker: match record.kind {
                RecordKind::Fault => '!',
                _ if is_implicated => '>',
                _ => ' ',
            },
        })
    });
    lines.collect()
}

pub fn write_trace(mut out: impl Write, lines: &[TraceLine], detail: Detail) -> io::Result<()> {
    let width = lines
        .iter()
        .filter_map(|line| line.node.as_ref())
        .map(|node| node.chars().count())
        .max()
        .unwrap_or(0);
    for line in lines {
        if detail == Detail::All {
            write!(
                out,
                "{:>7} {:<10}",
                line.id,
                line.cause.map(|cause| format!("<- {cause}")).unwrap_or_default()
            )?;
        }
        let node = line.node.as_deref().unwrap_or_default();
        write!(
            out,
            "{} {:>9.4}s  {node:<width$}  {:<11}  {}",
            line.marker, line.seconds, line.layer, line.text
        )?;
        match line.fault.filter(|_| line.node.is_some()) {
            Some(fault) => writeln!(out, " [fault {fault}]")?,
            None => writeln!(out)?,
        }
    }
    writeln!(out)
}
