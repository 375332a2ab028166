//! The `that` table of an `expect` step.

use super::names::Scope;
use crate::fact::{Fact, FactSpec, FactType};
use crate::input::{Field, Problem, Table};
use crate::model::Model;
use crate::script::{Condition, Expected, KeyList, RUNNING, Test};

pub(super) fn read<M: Model>(
    that: &Table,
    scope: &Scope,
    read_keys: impl Fn(&Field) -> Result<KeyList, Problem>,
) -> Result<Vec<Condition>, Problem> {
    let mut conditions = Vec::new();
    for &spec in [RUNNING].iter().chain(M::FACTS) {
        let tests = that.read(spec.name, |field| read_tests(field, spec, scope))?;
        conditions.extend(tests.into_iter().flatten().map(|test| Condition::Fact(spec, test)));
    }
    conditions.extend(that.read("has", &read_keys)?.map(Condition::Has));
    conditions.extend(that.read("lacks", &read_keys)?.map(Condition::Lacks));
    that.refuse_unknown()?;
    if conditions.is_empty() { Err(that.problem("`that` names no fact")) } else { Ok(conditions) }
}

fn read_tests(field: &Field, spec: FactSpec, scope: &Scope) -> Result<Vec<Test>, Problem> {
    let value = |field: &Field| read_value(field, spec, scope);
    if !field.is_table() {
        return Ok(vec![Test::AnyOf(vec![value(field)?])]);
    }
    let bound = |field: &Field| match value(field)? {
        Expected::Fact(fact @ (Fact::Number(_) | Fact::Duration(_))) => Ok(fact),
        _ => Err(field.problem(format!(
            "`{}` is not a number or a duration, so it has no `{}`",
            spec.name,
            field.key()
        ))),
    };
    let excluded = |field: &Field| match spec.value {
        FactType::Nodes => Ok(vec![value(field)?]),
        _ => field.each(value),
    };
    let table = field.table()?;
    let tests = [
        table.read("any_of", |field| field.each(value))?.map(Test::AnyOf),
        table.read("not", excluded)?.map(Test::NoneOf),
        table.read("min", bound)?.map(Test::Min),
        table.read("max", bound)?.map(Test::Max),
    ];
    table.refuse_unknown()?;
    let tests: Vec<_> = tests.into_iter().flatten().collect();
    if tests.is_empty() { Err(table.problem("expected `not`, `min`, `max` or `any_of`")) } else { Ok(tests) }
}

fn read_value(field: &Field, spec: FactSpec, scope: &Scope) -> Result<Expected, Problem> {
    let fact = match spec.value {
        FactType::Flag => Fact::Flag(field.flag()?),
        FactType::Number => Fact::Number(field.whole(0..=i64::MAX as u64)?),
        FactType::Duration => Fact::Duration(field.duration()?),
        FactType::Word(words) => {
            Fact::Word(field.choice(spec.name, &words.iter().map(|&word| (word, word)).collect::<Vec<_>>())?)
        }
        FactType::Node | FactType::Nodes if field.is("none") || field.list().is_empty() => {
            Fact::Nodes(Vec::new())
        }
        FactType::Node if field.list().len() > 1 => {
            return Err(field
                .problem(format!("`{}` is one node", spec.name))
                .help("for a choice, write { any_of = [...] }"));
        }
        FactType::Node | FactType::Nodes => return Ok(Expected::Nodes(scope.group(field)?)),
    };
    Ok(Expected::Fact(fact))
}
