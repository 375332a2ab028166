//! `runs.csv`: one row a run, written as the runs finish.

use riftsim_sim::{Digest, Run};
use std::io::{self, Write};

#[derive(serde::Serialize)]
struct Row<'a> {
    scenario: &'a str,
    seed: u64,
    /// Separated by spaces.
    violations: &'a str,
    messages: u64,
    heartbeats: u64,
    simulated_seconds: f64,
    faults: u64,
    writes_attempted: u64,
    writes_acknowledged: u64,
    writes_lost: u64,
    digest: Digest,
}

pub struct RunsCsv<W: Write>(csv::Writer<W>);

impl<W: Write> RunsCsv<W> {
    pub fn new(out: W) -> Self {
        RunsCsv(csv::Writer::from_writer(out))
    }

    pub fn add(&mut self, scenario: &str, run: &Run) -> io::Result<()> {
        // A spreadsheet would run a name like `=cmd()` as a formula.
        let quote = if scenario.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
        let violations: Vec<_> = run.violations.iter().map(|violation| violation.invariant.name()).collect();
        Ok(self.0.serialize(Row {
            scenario: &format!("{quote}{scenario}"),
            seed: run.seed,
            violations: &violations.join(" "),
            messages: run.traffic.messages,
            heartbeats: run.traffic.heartbeats,
            simulated_seconds: run.simulated.as_secs_f64(),
            faults: run.faults,
            writes_attempted: run.writes.attempted,
            writes_acknowledged: run.writes.acknowledged,
            writes_lost: run.writes.lost,
            digest: run.digest,
        })?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
