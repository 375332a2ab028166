//! A scenario's result for the terminal.

use crate::printable;
use riftsim_sim::{
    Breach, LinkMeasures, ReadMeasures, Spread, Standing, StoryLine, Summary, Verdict, Writes,
};
use std::io::{self, Write};
use std::time::Duration;
use thousands::Separable;

pub(crate) const INDENT: &str = "      ";

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", number.separate_with_commas(), if number == 1 { "" } else { "s" })
}

fn spread(spread: &Spread) -> String {
    format!("median {}, p99 {}, max {}", spread.median(), spread.p99(), spread.max())
}

/// A line about the runs, and one about their writes if they had any.
pub(crate) fn totals(summary: &Summary) -> Vec<String> {
    let (runs, faults, messages) =
        (count(summary.runs, "run"), count(summary.faults, "fault"), count(summary.messages, "message"));
    let simulated = match summary.simulated_seconds {
        seconds @ ..7_200.0 => format!("{:.1} minutes", seconds / 60.0),
        seconds => format!("{:.1} hours", seconds / 3_600.0),
    };
    let mut lines =
        vec![format!("{runs}, {simulated} simulated, {faults}, {messages}, digest {}", summary.digest)];
    if let Some((first @ 1.., last)) = summary.seeds.filter(|_| summary.runs > 1) {
        lines.push(format!("seeds {first}..{last}"));
    }
    if summary.thinned_runs > 0 {
        lines.push(format!("guided search thinned the load in {}", count(summary.thinned_runs, "run")));
    }
    if let Writes { attempted: attempted @ 1.., acknowledged, lost } = summary.writes {
        let share = acknowledged * 100 / attempted;
        let (acknowledged, lost) = (acknowledged.separate_with_commas(), lost.separate_with_commas());
        lines.push(format!(
            "{}: {acknowledged} acknowledged ({share}%), {lost} of those lost",
            count(attempted, "write")
        ));
    }
    lines
}

pub fn write_summary(mut out: impl Write, summary: &Summary) -> io::Result<()> {
    let verdict = if summary.verdict == Verdict::Pass { "PASS" } else { "FAIL" };
    let heading = [summary.name.as_str(), &summary.title].into_iter().filter(|part| !part.is_empty());
    writeln!(out, "{verdict}  {}", printable(&heading.collect::<Vec<_>>().join(": ")))?;

    totals(summary).iter().try_for_each(|line| writeln!(out, "{INDENT}{line}"))?;
    for LinkMeasures { from, to, lag, backlog, at_risk, catch_up, never_arrived } in &summary.links {
        let [backlog, at_risk, never_arrived] =
            [backlog, at_risk, never_arrived].map(|number| number.separate_with_commas());
        let lag =
            if lag.count() == 0 { "no write crossed".to_owned() } else { format!("lag {}", spread(lag)) };
        writeln!(out, "{INDENT}link {from} -> {to}: {lag}; {never_arrived} never arrived")?;
        writeln!(
            out,
            "{INDENT}  at worst: backlog {backlog}, {at_risk} acknowledged writes at risk, {catch_up} to catch up"
        )?;
    }
    for ReadMeasures { site, latency, staleness } in
        summary.reads.iter().filter(|reads| reads.latency.count() > 0)
    {
        writeln!(out, "{INDENT}{} of {site}: latency {}", count(latency.count(), "read"), spread(latency))?;
        writeln!(
            out,
            "{INDENT}  {} stale, by {}",
            staleness.count().separate_with_commas(),
            spread(staleness)
        )?;
    }
    let reached = summary.moments.iter().filter(|moment| *moment.1 > 0);
    let reached: Vec<_> =
        reached.map(|(moment, times)| format!("{moment} {}", times.separate_with_commas())).collect();
    for (line, label) in reached.chunks(4).zip(std::iter::once("reached:").chain(std::iter::repeat(""))) {
        writeln!(out, "{INDENT}{label:8} {}", line.join(", "))?;
    }
    if summary.scripts_cut_short > 0 {
        writeln!(
            out,
            "{INDENT}in {}, a step gave up waiting and ended the script",
            count(summary.scripts_cut_short, "run")
        )?;
    }

    for breach in &summary.violations {
        writeln!(out, "\n{INDENT}{}", headline(breach, summary.runs))?;
        writeln!(out, "{INDENT}  seed {}: {}", breach.first_seed, printable(&breach.detail))?;
        writeln!(out, "{INDENT}  {}", printable(&breach.replay))?;
        write_story(&mut out, &breach.story)?;
        write_causes(&mut out, breach)?;
    }
    for unmet in &summary.unmet {
        writeln!(out, "\n{INDENT}not met: {unmet}")?;
    }
    writeln!(out)
}

pub(crate) fn headline(breach: &Breach, runs: u64) -> String {
    let standing = match breach.standing {
        Standing::Unexpected => "",
        Standing::Expected => ", as expected",
        Standing::Tolerated => ", which is tolerated",
    };
    format!(
        "{} broke in {} of {}{standing}",
        breach.invariant,
        breach.runs.separate_with_commas(),
        count(runs, "run")
    )
}

pub(crate) fn write_story(mut out: impl Write, story: &[StoryLine]) -> io::Result<()> {
    let names: Vec<_> = story.iter().map(|line| line.nodes.join(", ")).collect();
    let width = names.iter().map(|names| names.chars().count()).max().unwrap_or(0);
    if !story.is_empty() {
        writeln!(out)?;
    }
    for (line, names) in story.iter().zip(&names) {
        let blame = line.fault.filter(|_| !names.is_empty()).map(|fault| format!(" [fault {fault}]"));
        let text = printable(&line.text);
        writeln!(
            out,
            "{INDENT}  {:>9.4}s  {names:width$}  {text}{}",
            line.seconds,
            blame.unwrap_or_default()
        )?;
    }
    Ok(())
}

/// Says which runs the causes were drawn from, if that is not all that failed.
pub(crate) fn causes_heading(breach: &Breach) -> String {
    match breach.causes.iter().map(|group| group.runs).sum::<u64>() {
        grouped if grouped == breach.runs => "by cause".to_owned(),
        1 => "the cause of the first".to_owned(),
        grouped => format!("the first {grouped} by cause"),
    }
}

fn write_causes(mut out: impl Write, breach: &Breach) -> io::Result<()> {
    match &breach.causes[..] {
        [] => Ok(()),
        [only] if only.runs == 1 => writeln!(out, "\n{INDENT}  in short: {}", printable(&only.cause)),
        groups => {
            writeln!(out, "\n{INDENT}  {}:", causes_heading(breach))?;
            groups.iter().try_for_each(|group| {
                writeln!(
                    out,
                    "{INDENT}  {:>4}  {} (seed {})",
                    group.runs,
                    printable(&group.cause),
                    group.first_seed
                )
            })
        }
    }
}

pub fn write_totals(mut out: impl Write, summaries: &[Summary], wall: Duration) -> io::Result<()> {
    let passed = summaries.iter().filter(|summary| summary.verdict == Verdict::Pass).count();
    let runs = count(summaries.iter().map(|summary| summary.runs).sum(), "run");
    writeln!(
        out,
        "{passed} of {} passed: {runs} in {:.2}s",
        count(summaries.len() as u64, "scenario"),
        wall.as_secs_f64()
    )
}
