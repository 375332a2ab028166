//! A sweep as a table, CSV, JSON and a page of plots.

use crate::html::render;
use crate::json::FORMAT;
use crate::printable;
use crate::runs_csv::inert;
use crate::text::count;
use minijinja::context;
use riftsim_sim::{Invariant, Rate, Spread, SweepCell};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::{self, Write};

const CAVEAT: &str = "Rates are relative to this scenario's faults, and are no forecast for production.";

#[derive(Serialize)]
pub struct Sweep {
    pub name: String,
    /// Those that vary.
    pub keys: Vec<String>,
    pub cells: Vec<SweepCell>,
    /// Its last cell may then lack some seeds, and later cells are missing.
    pub interrupted: bool,
}

/// One measure, with a point for each cell that has it.
#[derive(Serialize)]
struct Column {
    name: String,
    /// What its figures are.
    note: &'static str,
    points: Vec<Option<Point>>,
    /// The end of its axis.
    most: f64,
    unit: &'static str,
}

#[derive(Serialize)]
struct Point {
    value: f64,
    low: f64,
    high: f64,
    text: String,
}

type Measure = (&'static str, fn(&SweepCell) -> &Spread);
const TIMES: [Measure; 3] = [
    ("failover", |cell| &cell.service.failover),
    ("recovery", |cell| &cell.service.recovery),
    ("lag", |cell| &cell.lag),
];

fn rate_point(rate: Rate) -> Option<Point> {
    let [value, low, high] = [rate.share, rate.low, rate.high].map(|share| share * 100.0);
    Some(Point { value, low, high, text: format!("{value:.1}% ({low:.1}-{high:.1})") })
}

fn time_point(spread: &Spread) -> Option<Point> {
    let (value, high) = (spread.median().as_secs_f64(), spread.p99().as_secs_f64());
    let digits = if value < 1.0 { 3 } else { 1 };
    (spread.count() > 0).then(|| Point {
        value,
        low: value,
        high,
        text: format!("{value:.digits$}s / {high:.digits$}s"),
    })
}

impl Sweep {
    fn broken(&self) -> BTreeSet<Invariant> {
        self.cells.iter().flat_map(|cell| cell.violations.keys().copied()).collect()
    }

    fn columns(&self) -> Vec<Column> {
        let column = |name: &str, note, unit, point: &dyn Fn(&SweepCell) -> Option<Point>| {
            let points: Vec<_> = self.cells.iter().map(point).collect();
            let most = points.iter().flatten().map(|point| point.high).fold(0.001, f64::max);
            Column { name: name.to_owned(), note, points, most: if unit == "%" { 100.0 } else { most }, unit }
        };
        let interval = "of runs (95% interval)";
        let mut columns = vec![column("any violation", interval, "%", &|cell| rate_point(cell.failing))];
        for invariant in self.broken() {
            columns.push(column(invariant.name(), interval, "%", &|cell| rate_point(cell.rate(invariant))));
        }
        columns.push(column("availability", "of writes", "%", &|cell| {
            let value = cell.availability? * 100.0;
            Some(Point { value, low: value, high: value, text: format!("{value:.1}%") })
        }));
        columns.extend(
            TIMES.map(|(name, spread)| column(name, "median / p99", "s", &|cell| time_point(spread(cell)))),
        );
        columns.retain(|column| column.points.iter().any(Option::is_some));
        columns
    }

    fn heading(&self) -> String {
        let (name, seeds) = (printable(&self.name), |cell: &SweepCell| count(cell.runs, "seed"));
        match self.cells.last().filter(|_| self.interrupted) {
            Some(last) => format!("{name}: interrupted after {} of row {}", seeds(last), self.cells.len()),
            None => format!("{name}: the same {} in each row", seeds(&self.cells[0])),
        }
    }

    pub fn write_table(&self, mut out: impl Write) -> io::Result<()> {
        let (columns, mut table) = (self.columns(), comfy_table::Table::new());
        let headings = columns.iter().map(|column| format!("{}\n{}", column.name, column.note));
        table.load_preset(comfy_table::presets::NOTHING);
        table.set_header(self.keys.iter().map(|key| printable(key)).chain(headings));
        for (index, cell) in self.cells.iter().enumerate() {
            let figures = columns
                .iter()
                .map(|column| column.points[index].as_ref().map_or("-", |point| &point.text).to_owned());
            table.add_row(cell.values.iter().map(|value| printable(value)).chain(figures));
        }
        writeln!(out, "{}\n\n{}\n\n{CAVEAT}", self.heading(), table.trim_fmt())
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut out, &serde_json::json!({ "format": FORMAT, "sweep": self }))?;
        writeln!(out)
    }

    pub fn csv(&self) -> io::Result<Vec<u8>> {
        let (broken, mut csv) = (self.broken(), csv::Writer::from_writer(Vec::new()));
        for (index, cell) in self.cells.iter().enumerate() {
            let mut row: Vec<_> =
                self.keys.iter().zip(&cell.values).map(|(key, value)| (inert(key), inert(value))).collect();
            row.push(("runs".to_owned(), cell.runs.to_string()));
            let rates = broken.iter().map(|&invariant| (invariant.name(), cell.rate(invariant)));
            for (name, rate) in [("any", cell.failing)].into_iter().chain(rates) {
                let parts = [("rate", rate.share), ("low", rate.low), ("high", rate.high)];
                row.extend(parts.map(|(part, share)| (format!("{name}_{part}"), format!("{share:.6}"))));
            }
            row.push((
                "availability".to_owned(),
                cell.availability.map(|share| format!("{share:.6}")).unwrap_or_default(),
            ));
            row.push(("writes_lost".to_owned(), cell.writes_lost.to_string()));
            for (name, spread) in TIMES.map(|(name, spread)| (name, spread(cell))) {
                for (part, span) in
                    [("median", spread.median()), ("p99", spread.p99()), ("max", spread.max())]
                {
                    let seconds = (spread.count() > 0).then(|| span.as_secs_f64().to_string());
                    row.push((format!("{name}_{part}_seconds"), seconds.unwrap_or_default()));
                }
            }
            if index == 0 {
                csv.write_record(row.iter().map(|field| &field.0))?;
            }
            csv.write_record(row.iter().map(|field| &field.1))?;
        }
        csv.into_inner().map_err(|error| error.into_error())
    }

    pub fn html(&self) -> String {
        let labels: Vec<_> = self.cells.iter().map(|cell| cell.values.join(", ")).collect();
        render(
            "sweep.html",
            context! { title => self.heading(), keys => self.keys, labels, columns => self.columns(), caveat => CAVEAT },
        )
    }
}
