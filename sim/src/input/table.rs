//! Tables that remember which keys were asked for, so that the rest can be refused.

use super::document::{Content, Document, Item, Member};
use super::field::Field;
use super::kind::Kind;
use super::problem::{Place, Problem, nearest, suggest};
use crate::random::{Digest, Purpose, Random};
use crate::time::{Span, SpanRange};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

type Path = Vec<String>;

/// One pass over a scenario, for one seed.
pub(crate) struct Reading {
    seed: u64,
    has_drawn: Cell<bool>,
    /// For each table, the keys that are valid in it.
    asked: RefCell<IndexMap<Path, IndexSet<String, FxBuildHasher>, FxBuildHasher>>,
    /// Kept only when the grammar is wanted.
    kinds: Option<RefCell<Vec<(Path, Kind)>>>,
}

impl Reading {
    pub fn new(seed: u64) -> Rc<Reading> {
        Rc::new(Reading { seed, has_drawn: Cell::new(false), asked: RefCell::default(), kinds: None })
    }

    pub fn learning() -> Rc<Reading> {
        Rc::new(Reading {
            seed: 0,
            has_drawn: Cell::new(false),
            asked: RefCell::default(),
            kinds: Some(RefCell::default()),
        })
    }

    pub(super) fn learn(&self, path: &Path, kind: impl FnOnce() -> Kind) {
        self.kinds
            .iter()
            .zip(Some(kind))
            .for_each(|(kinds, kind)| kinds.borrow_mut().push((path.clone(), kind())));
    }

    /// Every key that was asked for, and what those with a value were read as.
    pub fn learnt(&self) -> Vec<(Path, Option<Kind>)> {
        let asked = self.asked.borrow();
        let keys = asked.iter().flat_map(|(table, keys)| {
            keys.iter().map(|key| ([&table[..], std::slice::from_ref(key)].concat(), None))
        });
        keys.chain(self.kinds.iter().flat_map(RefCell::take).map(|(path, kind)| (path, Some(kind)))).collect()
    }

    /// Whether another seed could read the scenario differently.
    pub fn has_drawn(&self) -> bool {
        self.has_drawn.get()
    }

    /// Depends only on the seed and the path, so editing one line leaves the other draws alone.
    pub(super) fn draw(&self, path: &[String], range: SpanRange) -> Span {
        if range.min == range.max {
            return range.min;
        }
        self.has_drawn.set(true);
        let mut hash = Digest::default();
        path.join(".").bytes().for_each(|byte| hash.fold(byte.into()));
        Random::new(self.seed, Purpose::Setting, hash.0).span(range)
    }

    /// Refuses the first key under `item` that nobody asked for.
    fn refuse_unknown(&self, item: &Item, path: &mut Path) -> Result<(), Problem> {
        let mut descend = |step: String, item: &Item| {
            path.push(step);
            self.refuse_unknown(item, path)?;
            path.pop();
            Ok(())
        };
        if let Content::List(items) = &item.content {
            return items.iter().enumerate().try_for_each(|(index, item)| descend(index.to_string(), item));
        }
        item.members().iter().try_for_each(|member| descend(member.key.clone(), &member.item))?;
        let asked = self.asked.borrow();
        let Some(valid) = asked.get(path) else { return Ok(()) };
        let Some(Member { key, key_place, .. }) =
            item.members().iter().find(|member| !valid.contains(&member.key))
        else {
            return Ok(());
        };
        let below = asked.iter().find(|(table, keys)| {
            table.len() == path.len() + 1 && table.starts_with(path) && keys.contains(key)
        });
        let help = match below {
            Some((table, _)) => format!("did you mean `{}.{key}`?", table[path.len()]),
            None if asked.get(&Path::new()).is_some_and(|top| top.contains(key)) && !path.is_empty() => {
                format!("`{key}` belongs at the top of the file, above the first [table]")
            }
            None => suggest(key, valid.iter().map(String::as_str)),
        };
        Err(key_place.problem(format!("unknown key `{key}`")).help(help))
    }
}

/// What one document has at one path.
#[derive(Clone)]
pub(super) struct Layer {
    pub path: Path,
    pub item: Option<Arc<Item>>,
}

impl Layer {
    pub fn child(&self, step: &str, item: Option<Arc<Item>>) -> Layer {
        Layer { path: [&self.path[..], &[step.to_owned()]].concat(), item }
    }
}

/// A table of settings, possibly laid over others that supply what it lacks.
#[derive(Clone)]
pub struct Table {
    /// The topmost first.
    pub(super) layers: Vec<Layer>,
    pub(super) place: Place,
    pub(super) reading: Rc<Reading>,
}

impl Table {
    pub(crate) fn root(document: &Document, reading: &Rc<Reading>) -> Table {
        let layer = Layer { path: Path::new(), item: Some(document.0.clone()) };
        Table { layers: vec![layer], place: document.0.place.clone(), reading: reading.clone() }
    }

    pub(crate) fn over(mut self, below: &Table) -> Table {
        self.layers.extend(below.layers.iter().cloned());
        self
    }

    pub(crate) fn over_preset(mut self, name: &str, preset: Document) -> Table {
        // No scenario can have a table here, so the two never share a path.
        self.layers.push(Layer { path: vec!["title".to_owned(), name.to_owned()], item: Some(preset.0) });
        self
    }

    fn children(&self, key: &str) -> Vec<Layer> {
        let layers = self.layers.iter().map(|layer| {
            let member = layer.item.iter().flat_map(|item| item.members()).find(|member| member.key == key);
            layer.child(key, member.map(|member| member.item.clone()))
        });
        layers.collect()
    }

    fn descend(&self, key: &str) -> Vec<Layer> {
        let mut asked = self.reading.asked.borrow_mut();
        for layer in &self.layers {
            asked.entry(layer.path.clone()).or_default().insert(key.to_owned());
        }
        self.children(key)
    }

    /// Like [`Self::get`], but does not make the key valid.
    pub(crate) fn peek(&self, key: &str) -> Option<Field> {
        Field::new(key, self.children(key), &self.reading)
    }

    pub fn get(&self, key: &str) -> Option<Field> {
        Field::new(key, self.descend(key), &self.reading)
    }

    pub fn require(&self, key: &str) -> Result<Field, Problem> {
        self.get(key).ok_or_else(|| self.missing(key, format!("`{key}` is missing here")))
    }

    /// Reads an optional key.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Field) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// A table within this one; an absent one is empty.
    pub fn section(&self, key: &str) -> Result<Table, Problem> {
        match self.get(key) {
            Some(field) => field.table(),
            None => Ok(Table { layers: self.descend(key), ..self.clone() }),
        }
    }

    /// Every member of the topmost layer, for tables whose keys the user chooses.
    pub fn entries(&self) -> Vec<Field> {
        let members = self.own_members().iter();
        members.filter_map(|member| self.get(&member.key)).collect()
    }

    /// A problem with a key's name, as opposed to its value.
    pub fn key_problem(&self, key: &str, message: impl Into<String>) -> Problem {
        let member = self.own_members().iter().find(|member| member.key == key);
        member.map_or(&self.place, |member| &member.key_place).problem(message)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        self.place.problem(message)
    }

    /// A missing key is usually a misspelt one, so look for that first.
    pub(crate) fn missing(&self, key: &str, message: String) -> Problem {
        let asked = self.reading.asked.borrow();
        let is_valid =
            |typed: &str| asked.get(&self.layers[0].path).is_some_and(|valid| valid.contains(typed));
        let typed =
            self.own_members().iter().map(|member| member.key.as_str()).filter(|typed| !is_valid(typed));
        let likeness = |typed| nearest(typed, [key]).map_or(0.0, |nearest| nearest.1);
        match typed.max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
            Some(typed) if likeness(typed) > 0.7 => self
                .key_problem(typed, format!("unknown key `{typed}`"))
                .help(format!("did you mean `{key}`?")),
            _ => self.problem(message),
        }
    }

    /// Refuses any key, here or below, that has not been asked for.
    pub(crate) fn refuse_unknown(&self) -> Result<(), Problem> {
        let Layer { path, item } = &self.layers[0];
        item.as_ref().map_or(Ok(()), |item| self.reading.refuse_unknown(item, &mut path.clone()))
    }

    /// Makes keys valid ahead of reading them, so that a misspelling is reported before its effects.
    pub(crate) fn allow_only(&self, keys: &[&str]) -> Result<(), Problem> {
        keys.iter().for_each(|key| drop(self.descend(key)));
        self.refuse_unknown()
    }

    pub(crate) fn line(&self) -> usize {
        self.place.line()
    }

    fn own_members(&self) -> &[Member] {
        self.layers[0].item.as_ref().map_or(&[], |item| item.members())
    }
}
