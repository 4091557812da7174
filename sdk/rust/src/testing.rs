//! Runs a plugin in a native test, through the bytes that a host would exchange with it.

use std::collections::BTreeMap;

use crate::abi::{self, Op};
use crate::instance::Instance;
use crate::{Error, Plugin, Result, Settings, Use};

/// A configured plugin, in a pipeline that leaves event times to it.
pub struct Host<P: Plugin> {
    pub fingerprint: String,
    /// The fields that the plugin reads, if it lists them.
    pub fields: Option<BTreeMap<String, Use>>,
    /// The plugin's warnings about its config.
    pub warnings: Vec<String>,
    /// The rows that the plugin can look up, as JSON by table and key.
    pub rows: BTreeMap<(String, String), String>,
    instance: Instance<P>,
    ordinal: u64,
}

/// An event as `extract` gave it, with its place in the input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extracted {
    pub time: i64,
    pub key: String,
    pub partition: String,
    pub id: String,
    ordinal: u64,
    value: Vec<u8>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl<P: Plugin> Host<P> {
    pub fn open(config: &str) -> Result<Self> {
        let mut host = Host {
            fingerprint: String::new(),
            fields: None,
            warnings: Vec::new(),
            rows: BTreeMap::new(),
            instance: Instance::default(),
            ordinal: 0,
        };
        let body = host.call(Op::Configure, |dst| {
            abi::Config { settings: Settings::UNTIMED.0, json: config.as_bytes() }.append(dst)
        })?;
        let configured = abi::next(&mut &body[..]).and_then(abi::Configured::decode);
        let configured = configured.ok_or("configure: the reply is malformed")?;
        host.fingerprint = text(configured.fingerprint);
        let fields = abi::frames(configured.fields).filter_map(abi::Field::decode).map(|f| (text(f.name), Use(f.uses)));
        host.fields = (configured.flags & 1 != 0).then(|| fields.collect());
        host.warnings =
            abi::frames(configured.warnings).filter_map(abi::Warning::decode).map(|w| text(w.message)).collect();
        Ok(host)
    }

    fn call(&mut self, op: Op, item: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>> {
        self.call_with_status(op, item).map(|(_, body)| body)
    }

    fn call_with_status(&mut self, op: Op, item: impl FnOnce(&mut Vec<u8>)) -> Result<(u8, Vec<u8>)> {
        let mut request = Vec::new();
        item(&mut request);
        let reply = abi::next(&mut self.instance.call(op, 1, &request)).and_then(abi::Reply::decode);
        match reply.ok_or("the reply is malformed")? {
            abi::Reply { status: abi::FAILED, body, pointer, position } => {
                Err(Error { message: text(body), pointer: text(pointer), position: position as usize })
            }
            reply => Ok((reply.status, reply.body.to_vec())),
        }
    }

    /// Returns a record's events, or why it is rejected.
    pub fn extract(&mut self, payload: impl AsRef<[u8]>) -> Result<Vec<Extracted>> {
        let mut rows = Vec::new();
        let body = loop {
            let record = abi::Record { payload: payload.as_ref(), rows: &rows, ..Default::default() };
            let (status, body) = self.call_with_status(Op::Extract, |dst| record.append(dst))?;
            if status != abi::NEEDS_ROWS {
                break body;
            }
            for abi::Lookup { table, key } in abi::frames(&body).filter_map(abi::Lookup::decode) {
                let json = self.rows.get(&(text(table), text(key))).map_or(&[][..], |json| json.as_bytes());
                abi::Row { table, key, json, fault: &[] }.append(&mut rows);
            }
        };
        let (mut list, mut events) = (&body[..], Vec::new());
        while let Some(out) = abi::next(&mut list).and_then(abi::Output::decode) {
            if out.kind == abi::EVENT {
                self.ordinal += 1;
                let (key, partition) = (text(out.key), text(out.partition));
                events.push(Extracted {
                    time: out.time,
                    key,
                    partition,
                    id: text(out.id),
                    ordinal: self.ordinal,
                    value: out.value.to_vec(),
                });
            }
        }
        Ok(events)
    }

    /// Returns an accumulator with the events added. An empty one is the initial state.
    pub fn add(&mut self, accumulator: &[u8], events: &[Extracted]) -> Result<Vec<u8>> {
        let mut values = Vec::new();
        for e in events {
            abi::Value { time: e.time, ordinal: e.ordinal, bytes: &e.value }.append(&mut values);
        }
        self.call(Op::Add, |dst| abi::Group { accumulator, values: &values }.append(dst))
    }

    /// Returns one accumulator for several, the earliest first.
    pub fn merge(&mut self, accumulators: &[&[u8]]) -> Result<Vec<u8>> {
        let mut list = Vec::new();
        for accumulator in accumulators {
            abi::frame(&mut list, |dst| dst.extend_from_slice(accumulator));
        }
        self.call(Op::Merge, |dst| abi::Merge { accumulators: &list }.append(dst))
    }

    /// Returns the final result of a window as JSON, which is empty if it gives none.
    pub fn finish(&mut self, key: &str, window: std::ops::Range<i64>, accumulator: &[u8]) -> Result<String> {
        let window =
            abi::Window { start: window.start, end: window.end, timing: 1, flags: 1, key: key.as_bytes(), accumulator };
        self.call(Op::Finish, |dst| window.append(dst)).map(|body| text(&body))
    }

    /// Returns an accumulator that was stored under another fingerprint and config, as this one lays it out.
    pub fn migrate(&mut self, fingerprint: &str, config: &str, accumulator: &[u8]) -> Result<Vec<u8>> {
        let (fingerprint, config) = (fingerprint.as_bytes(), config.as_bytes());
        self.call(Op::Migrate, |dst| abi::Migration { fingerprint, config, accumulator }.append(dst))
    }

    /// Returns what the plugin says that a migration from another fingerprint and config would do to the open windows.
    pub fn diff(&mut self, fingerprint: &str, config: &str) -> Result<Vec<String>> {
        let old = abi::Migration { fingerprint: fingerprint.as_bytes(), config: config.as_bytes(), accumulator: &[] };
        self.call(Op::Diff, |dst| old.append(dst)).map(|body| abi::frames(&body).map(text).collect())
    }

    /// Puts payloads into one window for each key, just wide enough for its events, and returns the
    /// results by key. A rejection is an error, and so is an accumulator that depends on how its
    /// events are split over calls.
    pub fn results(&mut self, payloads: &[impl AsRef<[u8]>]) -> Result<BTreeMap<String, String>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (i, payload) in payloads.iter().enumerate() {
            for event in self.extract(payload).map_err(|why| format!("record {}: {why}", i + 1))? {
                by_key.entry(event.key.clone()).or_default().push(event);
            }
        }
        let mut results = BTreeMap::new();
        for (key, events) in by_key {
            let one_by_one = events.chunks(1).try_fold(Vec::new(), |acc, event| self.add(&acc, event))?;
            if one_by_one != self.add(&[], &events)? {
                return Err(format!(
                    "key {key:?}: adding events one by one gives another accumulator than adding them at once: keep all state in the accumulator"
                )
                .into());
            }
            let (first, last) =
                events.iter().fold((i64::MAX, i64::MIN), |(first, last), e| (first.min(e.time), last.max(e.time)));
            let result = self.finish(&key, first..last.saturating_add(1), &one_by_one)?;
            if !result.is_empty() {
                results.insert(key, result);
            }
        }
        Ok(results)
    }
}
