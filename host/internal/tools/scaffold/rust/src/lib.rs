//! This plugin counts the distinct users of each page.

use std::collections::BTreeSet;

use wasmark::{Emitter, Event, Json, Merge, Plugin, Record, Result, Setup, Window, json};

struct Visitors;

impl Plugin for Visitors {
    const NAME: &str = "visitors";
    type Value = String;
    type Accumulator = BTreeSet<String>;

    const MERGE: Option<Merge<Self>> = Some(|_, users, later| users.extend(later));

    fn configure(config: &json::Value, _: &mut Setup) -> Result<Self> {
        let [] = config.only([])?;
        Ok(Visitors)
    }

    fn extract(&self, record: &Record, out: &mut Emitter<String>) -> Result<()> {
        let [at, page, user] = json::fields(record.payload, ["at", "page", "user"])?;
        out.event(at.time()?, &page.text()?, &user.text()?.into());
        Ok(())
    }

    fn add(&self, users: &mut BTreeSet<String>, event: Event<String>) {
        users.insert(event.value);
    }

    fn finish(&self, users: &BTreeSet<String>, _: &Window) -> Option<Json> {
        Some(users.len().into())
    }
}

wasmark::export!(Visitors);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_distinct_users() -> Result<()> {
        let mut host = wasmark::testing::Host::<Visitors>::open("{}")?;
        let results = host.results(&[
            r#"{"at": 1, "page": "/", "user": "ann"}"#,
            r#"{"at": 2, "page": "/", "user": "bo"}"#,
            r#"{"at": 3, "page": "/", "user": "ann"}"#,
            r#"{"at": 4, "page": "/cart", "user": "bo"}"#,
        ])?;
        assert_eq!(results["/"], "2");
        assert_eq!(results["/cart"], "1");
        assert!(host.extract(r#"{"at": 5, "page": "/"}"#).is_err());
        Ok(())
    }
}
