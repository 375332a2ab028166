//! A TOML tree whose every key and value remembers where it came from.

use super::problem::{Place, Problem, Source};
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Debug)]
pub(super) enum Content {
    Text(String),
    Whole(i64),
    Fraction(f64),
    Flag(bool),
    List(Vec<Arc<Item>>),
    Table(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub content: Content,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub key: String,
    pub key_place: Place,
    pub item: Arc<Item>,
}

impl Item {
    fn to_value(&self) -> toml::Value {
        match &self.content {
            Content::Text(text) => text.as_str().into(),
            Content::Whole(whole) => (*whole).into(),
            Content::Fraction(fraction) => (*fraction).into(),
            Content::Flag(flag) => (*flag).into(),
            Content::List(items) => toml::Value::Array(items.iter().map(|item| item.to_value()).collect()),
            Content::Table(_) => self.to_table().into(),
        }
    }

    fn to_table(&self) -> toml::Table {
        self.members().iter().map(|member| (member.key.clone(), member.item.to_value())).collect()
    }

    pub fn members(&self) -> &[Member] {
        match &self.content {
            Content::Table(members) => members,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Document(pub(super) Arc<Item>);

impl Document {
    pub fn parse(name: &str, text: &str) -> Result<Document, Problem> {
        let source = Arc::new(Source { name: name.to_owned(), text: text.to_owned() });
        let table = DeTable::parse(text).map_err(|error| {
            let place = Place { source: source.clone(), bytes: error.span().unwrap_or_default() };
            let problem = place.problem(format!("this is not valid TOML: {}", error.message().trim_end()));
            // The parser's own words do not name these causes.
            match text.get(place.bytes.start..).and_then(|rest| rest.chars().next()) {
                Some('“' | '”' | '„' | '‘' | '’') => {
                    problem.help("these quotes are curly; type straight ones")
                }
                Some(space) if space.is_whitespace() && !space.is_ascii() => {
                    problem.help("this is a no-break or other special space; type a plain one")
                }
                Some('m' | 's' | 'h' | 'd')
                    if text[..place.bytes.start].ends_with(|c: char| c.is_ascii_digit()) =>
                {
                    problem.help(r#"a duration needs quotes, as in "1.5s""#)
                }
                _ => problem,
            }
        })?;
        Ok(Document(convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), &source, 0)?))
    }

    pub fn to_table(&self) -> toml::Table {
        self.0.to_table()
    }

    /// Applies `KEY=VALUE`, where the key is a dotted path and the value is TOML or a bare word.
    pub fn set(&mut self, assignment: &str) -> Result<(), Problem> {
        let source = Arc::new(Source { name: "--set".to_owned(), text: assignment.to_owned() });
        let place = |bytes| Place { source: source.clone(), bytes };
        let Some((path, typed)) = assignment.split_once('=') else {
            return Err(place(0..assignment.len())
                .problem("expected KEY=VALUE")
                .help("for example, cluster.nodes=5"));
        };
        let (start, word) = (assignment.len() - typed.trim_start().len(), typed.trim());
        let value = match DeValue::parse(word) {
            Ok(value) => convert(&value, &source, start)?,
            Err(error) if word.starts_with(['[', '{', '"', '\'']) => {
                return Err(place(start..assignment.len())
                    .problem(format!("this is not valid TOML: {}", error.message())));
            }
            Err(_) => Arc::new(Item {
                content: Content::Text(word.to_owned()),
                place: place(start..assignment.len()),
            }),
        };

        let mut item = &mut self.0;
        let mut offset = 0;
        for segment in path.split('.') {
            let key_place = place(offset..offset + segment.len());
            offset += segment.len() + 1;
            item = child(item, segment.trim(), key_place)?;
        }
        *item = value;
        Ok(())
    }
}

/// Finds an element of a list, or finds or adds a member of a table.
fn child<'a>(parent: &'a mut Arc<Item>, key: &str, key_place: Place) -> Result<&'a mut Arc<Item>, Problem> {
    match &mut Arc::make_mut(parent).content {
        Content::List(items) => {
            let count = items.len();
            let item = key.parse().ok().and_then(|index: usize| items.get_mut(index));
            item.ok_or_else(|| {
                key_place.problem(format!("no entry `{key}`: the list has {count}, numbered from 0"))
            })
        }
        Content::Table(members) if members.is_empty() && key.parse::<usize>().is_ok() => {
            Err(key_place.problem(format!("no entry `{key}`: the file has no such list")))
        }
        Content::Table(members) => {
            let index = members.iter().position(|member| member.key == key).unwrap_or_else(|| {
                let item = Arc::new(Item { content: Content::Table(Vec::new()), place: key_place.clone() });
                members.push(Member { key: key.to_owned(), key_place, item });
                members.len() - 1
            });
            Ok(&mut members[index].item)
        }
        _ => Err(key_place.problem(format!("no key `{key}`: what comes before it is a single value"))),
    }
}

fn convert(value: &Spanned<DeValue>, source: &Arc<Source>, offset: usize) -> Result<Arc<Item>, Problem> {
    let place = |bytes: std::ops::Range<usize>| Place {
        source: source.clone(),
        bytes: bytes.start + offset..bytes.end + offset,
    };
    let too_large = || place(value.span()).problem("this number is too large");
    let content = match value.get_ref() {
        DeValue::String(text) => Content::Text(text.to_string()),
        DeValue::Datetime(date) => Content::Text(date.to_string()),
        DeValue::Integer(whole) => {
            Content::Whole(i64::from_str_radix(whole.as_str(), whole.radix()).map_err(|_| too_large())?)
        }
        DeValue::Float(fraction) => Content::Fraction(fraction.as_str().parse().map_err(|_| too_large())?),
        DeValue::Boolean(flag) => Content::Flag(*flag),
        DeValue::Array(items) => {
            Content::List(items.iter().map(|item| convert(item, source, offset)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let members = table.iter().map(|(key, item)| {
                Ok(Member {
                    key: key.get_ref().to_string(),
                    key_place: place(key.span()),
                    item: convert(item, source, offset)?,
                })
            });
            Content::Table(members.collect::<Result<_, _>>()?)
        }
    };
    Ok(Arc::new(Item { content, place: place(value.span()) }))
}
