//! One value in a table, read as the type that its key calls for.

use super::document::{Content, Item};
use super::kind::Kind;
use super::problem::{Problem, suggest};
use super::table::{Layer, Reading, Table};
use crate::collection::CollectionId;
use crate::time::{Span, SpanRange};
use crate::topology::{NodeId, SiteId, Topology};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

const DURATION_MAX: Span = Span::secs(30 * 24 * 3600);

/// Names ignore case, and take `_` or a space for `-`.
pub(crate) fn plain_name(typed: &str) -> String {
    typed.trim().to_lowercase().replace(['_', ' '], "-")
}

/// One value in a [`Table`].
#[derive(Clone)]
pub struct Field {
    key: String,
    item: Arc<Item>,
    layers: Vec<Layer>,
    /// The layer that `item` came from.
    top: usize,
    reading: Rc<Reading>,
}

impl Field {
    pub(super) fn new(key: &str, layers: Vec<Layer>, reading: &Rc<Reading>) -> Option<Field> {
        let (top, item) =
            layers.iter().enumerate().find_map(|(index, layer)| Some((index, layer.item.clone()?)))?;
        Some(Field { key: key.to_owned(), item, layers, top, reading: reading.clone() })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        self.item.place.problem(message)
    }

    fn learn(&self, kind: impl FnOnce() -> Kind) {
        self.reading.learn(&self.layers[0].path, kind);
    }

    fn expected(&self, what: &str) -> Problem {
        self.problem(format!("`{}` must be {what}", self.key))
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.item.content, Content::Table(_))
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.item.content, Content::Text(_))
    }

    pub fn table(&self) -> Result<Table, Problem> {
        if !self.is_table() {
            return Err(self.expected("a table"));
        }
        Ok(Table {
            layers: self.layers.clone(),
            place: self.item.place.clone(),
            reading: self.reading.clone(),
        })
    }

    /// A value that is not a list counts as a list of one.
    pub fn list(&self) -> Vec<Field> {
        self.learn(|| Kind::List);
        let Content::List(items) = &self.item.content else { return vec![self.clone()] };
        let elements = items.iter().enumerate().filter_map(|(index, item)| {
            let layer = self.layers[self.top].child(&index.to_string(), Some(item.clone()));
            Field::new(&self.key, vec![layer], &self.reading)
        });
        elements.collect()
    }

    /// Reads each element of a list that must not be empty.
    pub fn each<T>(&self, read: impl FnMut(&Field) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
        let elements = self.list();
        if elements.is_empty() {
            return Err(self.problem(format!("`{}` is empty", self.key)));
        }
        elements.iter().map(read).collect()
    }

    pub fn text(&self) -> Result<&str, Problem> {
        self.learn(|| Kind::Text);
        match &self.item.content {
            Content::Text(text) => Ok(text),
            _ => Err(self.expected("text, in quotes")),
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        self.learn(|| Kind::Flag);
        match self.item.content {
            Content::Flag(flag) => Ok(flag),
            _ => Err(self.expected("true or false, without quotes")),
        }
    }

    pub fn whole(&self, range: RangeInclusive<u64>) -> Result<u64, Problem> {
        self.learn(|| Kind::Whole(*range.start(), *range.end()));
        let whole = match self.item.content {
            Content::Whole(whole) => u64::try_from(whole).ok(),
            Content::Fraction(number) if number >= 0.0 && number.fract() == 0.0 => Some(number as u64),
            _ => None,
        };
        self.within(whole, range, "a whole number")
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64, Problem> {
        self.learn(|| Kind::Number);
        let number = match self.item.content {
            Content::Whole(whole) => Some(whole as f64),
            Content::Fraction(number) => Some(number),
            _ => None,
        };
        self.within(number, range, "a number")
    }

    fn within<T>(&self, value: Option<T>, range: RangeInclusive<T>, kind: &str) -> Result<T, Problem>
    where
        T: PartialOrd + Display,
    {
        value.filter(|value| range.contains(value)).ok_or_else(|| {
            let quotes = if matches!(self.item.content, Content::Text(_)) { ", without quotes" } else { "" };
            self.expected(&format!("{kind} from {} to {}{quotes}", range.start(), range.end()))
        })
    }

    /// Whether the value is `word`, ignoring case and taking `_` or a space for `-`.
    pub fn is(&self, word: &str) -> bool {
        self.learn(|| Kind::Word(word.to_owned()));
        self.text().is_ok_and(|text| plain_name(text) == word)
    }

    /// One of a fixed set of names, compared as [`Self::is`] does.
    pub fn choice<T: Clone>(&self, what: &str, choices: &[(&str, T)]) -> Result<T, Problem> {
        choices.iter().for_each(|choice| self.learn(|| Kind::Word(choice.0.to_owned())));
        let typed = self.text()?;
        let chosen = choices.iter().find(|choice| self.is(choice.0));
        let help = || suggest(typed, choices.iter().map(|choice| choice.0));
        chosen
            .map(|choice| choice.1.clone())
            .ok_or_else(|| self.problem(format!("unknown {what} `{typed}`")).help(help()))
    }

    /// One of `nodes`, by its name within its site or its full name.
    pub fn node(&self, topology: &Topology, nodes: &[NodeId]) -> Result<NodeId, Problem> {
        if let Some(&node) =
            nodes.iter().find(|&&node| self.text().is_ok_and(|text| text == topology.name(node)))
        {
            return Ok(node);
        }
        let choices: Vec<_> = nodes.iter().map(|&node| (topology.node(node).name.as_str(), node)).collect();
        self.choice("node", &choices)
    }

    pub fn collection(&self, topology: &Topology) -> Result<CollectionId, Problem> {
        let typed = self.text()?.trim();
        let index = topology.collections.iter().position(|name| name.eq_ignore_ascii_case(typed));
        let help = || suggest(typed, topology.collections.iter().map(String::as_str));
        index
            .map(CollectionId::new)
            .ok_or_else(|| self.problem(format!("unknown collection `{typed}`")).help(help()))
    }

    pub fn site(&self, topology: &Topology) -> Result<SiteId, Problem> {
        let typed = self.text()?;
        let help = || suggest(typed, topology.sites.iter().map(|site| site.name.as_str()));
        topology.site_named(typed).ok_or_else(|| self.problem(format!("unknown site `{typed}`")).help(help()))
    }

    /// A duration. If the file gives a range, this is the draw for the seed being read.
    pub fn duration(&self) -> Result<Span, Problem> {
        Ok(self.draw(self.duration_range()?))
    }

    /// Like [`Self::duration`], for the length of a cycle, which must let time advance.
    pub fn period(&self) -> Result<Span, Problem> {
        Ok(self.draw(self.duration_range_from(Span::millis(1))?))
    }

    /// A duration that may start with a sign, in microseconds.
    pub(crate) fn signed_duration(&self) -> Result<i64, Problem> {
        let (low, high) = self.bounds()?;
        let draw = self.draw(SpanRange::new(Span::ZERO, Span::micros(high.abs_diff(low))));
        Ok(low.min(high) + draw.as_micros() as i64)
    }

    /// A duration or range of them that is drawn afresh at each use.
    pub fn duration_range(&self) -> Result<SpanRange, Problem> {
        self.duration_range_from(Span::ZERO)
    }

    pub fn duration_range_from(&self, least: Span) -> Result<SpanRange, Problem> {
        match self.bounds()? {
            (low, high) if low > high => Err(self.problem("this range runs backwards")),
            (low, _) if low < least.as_micros() as i64 => Err(self.expected(&format!("at least {least}"))),
            (low, high) => Ok(SpanRange::new(Span::micros(low as u64), Span::micros(high as u64))),
        }
    }

    fn draw(&self, range: SpanRange) -> Span {
        self.reading.draw(&self.layers[self.top].path, range)
    }

    fn bounds(&self) -> Result<(i64, i64), Problem> {
        const HELP: &str = r#"write it with a unit, like "500ms", "30s", "1m 30s" or "5s..30s""#;
        self.learn(|| Kind::Duration);
        let text = match &self.item.content {
            Content::Text(text) => text,
            Content::Whole(0) => "0s",
            Content::Whole(_) | Content::Fraction(_) => {
                return Err(self.problem("this duration has no unit").help(HELP));
            }
            _ => return Err(self.expected("a duration").help(HELP)),
        };
        let micros = |text: &str| {
            let text = text.trim().to_lowercase();
            let sign = if text.starts_with('-') { -1 } else { 1 };
            let duration = humantime::parse_duration(text.strip_prefix(['-', '+']).unwrap_or(&text))
                .map_err(|error| self.problem(format!("`{text}` is not a duration: {error}")).help(HELP))?;
            if duration.as_micros() > DURATION_MAX.as_micros().into() {
                return Err(self.expected("at most 30 days"));
            }
            Ok(sign * duration.as_micros() as i64)
        };
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        Ok((micros(low)?, micros(high)?))
    }
}
