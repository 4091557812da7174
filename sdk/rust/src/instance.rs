//! Answers the host's requests with a plugin's typed functions.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::abi::{self, Op};
use crate::lookups::Lookups;
use crate::{Emitter, Event, Old, Plugin, Record, Result, Settings, Setup, Store, Timing, Window, json, store};

const MALFORMED: &str = "the request ends inside a frame or a field";

/// Does what a module's exports do.
pub struct Instance<P: Plugin> {
    configs: BTreeMap<u32, P>,
    /// The decoded accumulators of each handle, by number.
    held: BTreeMap<u32, BTreeMap<u64, P::Accumulator>>,
    reply: Vec<u8>,
}

impl<P: Plugin> Default for Instance<P> {
    fn default() -> Self {
        Instance { configs: BTreeMap::new(), held: BTreeMap::new(), reply: Vec::new() }
    }
}

impl<P: Plugin> Instance<P> {
    /// Returns one reply for each item of the request.
    pub fn call(&mut self, op: Op, handle: u32, request: &[u8]) -> &[u8] {
        let Instance { configs, held, reply } = self;
        let batch = Batch { op, request, reply };
        if matches!(op, Op::Configure | Op::Release) {
            held.remove(&handle);
        }
        match (op, configs.get(&handle)) {
            (Op::Describe, _) => batch.answer(|_, dst| {
                let features = u32::from(P::MERGE.is_some())
                    | u32::from(P::MIGRATE.is_some()) << 1
                    | u32::from(P::DIFF.is_some()) << 2
                    | u32::from(holds::<P>()) << 3;
                abi::Description { version: abi::VERSION, features, name: P::NAME.as_bytes() }.append(dst);
                Ok(())
            }),
            (Op::Configure, _) => {
                batch.answer(|item, dst| configure(item, dst).map(|p| drop(configs.insert(handle, p))))
            }
            (Op::Release, _) => batch.answer(|_, _| {
                configs.remove(&handle);
                Ok(())
            }),
            (_, None) => batch.answer(|_, _| Err(format!("handle {handle} is not configured").into())),
            (Op::Extract, Some(p)) => batch.answer_with_status(|item, dst| extract(p, item, dst)),
            (Op::Add, Some(p)) => batch.answer(|item, dst| add(p, item).map(|acc| acc.write(dst))),
            (Op::Merge, Some(p)) => {
                batch.answer(|item, dst| merge(p, item).map(|acc| acc.iter().for_each(|acc| acc.write(dst))))
            }
            (Op::Finish, Some(p)) => batch.answer_with_status(|item, dst| finish(p, item, dst)),
            (Op::Migrate, Some(p)) => batch.answer(|item, dst| migrate(p, item).map(|acc| acc.write(dst))),
            (Op::Diff, Some(p)) => batch.answer(|item, dst| diff(p, item, dst)),
            (Op::Hold, Some(p)) => {
                let held = held.entry(handle).or_default();
                batch.answer_with_status(|item, dst| hold(p, held, item, dst))
            }
        }
    }
}

struct Batch<'a, 'r> {
    op: Op,
    request: &'a [u8],
    reply: &'r mut Vec<u8>,
}

impl<'r> Batch<'_, 'r> {
    /// Answers an operation whose replies are either OK or failed.
    fn answer(self, mut body: impl FnMut(&[u8], &mut Vec<u8>) -> Result<()>) -> &'r [u8] {
        self.answer_with_status(|item, dst| body(item, dst).map(|()| abi::OK))
    }

    /// Has `body` write each reply's body in place. A failure is written again.
    #[inline(never)]
    fn answer_with_status(self, mut body: impl FnMut(&[u8], &mut Vec<u8>) -> Result<u8>) -> &'r [u8] {
        let Batch { op, mut request, reply } = self;
        reply.clear();
        while !request.is_empty() {
            let (mark, item) = (reply.len(), abi::next(&mut request));
            if item.is_none() {
                request = &[];
            }
            let answer = abi::Reply::append_ok(reply, |dst| body(item.ok_or(MALFORMED)?, dst));
            let other = match &answer {
                Ok(status) => {
                    reply[mark + 4] = *status;
                    continue;
                }
                Err(error) => {
                    let pointer = if op == Op::Configure { error.pointer.as_bytes() } else { &[] };
                    abi::Reply {
                        status: abi::FAILED,
                        body: error.message.as_bytes(),
                        pointer,
                        position: error.position as u32,
                    }
                }
            };
            reply.truncate(mark);
            other.append(reply);
        }
        reply
    }
}

fn configure<P: Plugin>(item: &[u8], dst: &mut Vec<u8>) -> Result<P> {
    let item = abi::Config::decode(item).ok_or(MALFORMED)?;
    let config = json::parse(if matches!(item.json, b"" | b"null") { b"{}" } else { item.json })?;
    let mut setup = Setup {
        settings: Settings(item.settings),
        summary: format!("Runs the plugin {}.", P::NAME),
        fingerprint: store::hash(&canonical(&config)),
        shapes: true,
        gives_ids: false,
        tables: Vec::new(),
        fields: None,
        warnings: Vec::new(),
    };
    let plugin = P::configure(&config, &mut setup)?;
    if setup.shapes {
        let (value, acc) = (store::hash(&P::Value::shape()), store::hash(&P::Accumulator::shape()));
        setup.fingerprint.insert_str(0, &format!("{value}/{acc}/"));
    }
    let (mut fields, mut warnings, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for table in &setup.tables {
        abi::Lookup { table: table.as_bytes(), key: &[] }.append(&mut tables);
    }
    for (name, uses) in setup.fields.iter().flatten() {
        abi::Field { uses: uses.0, name: name.as_bytes() }.append(&mut fields);
    }
    for doubt in &setup.warnings {
        abi::Warning { message: doubt.message.as_bytes(), pointer: doubt.pointer.as_bytes() }.append(&mut warnings);
    }
    let (fingerprint, summary) = (setup.fingerprint.as_bytes(), setup.summary.as_bytes());
    let flags = u8::from(setup.fields.is_some()) | u8::from(setup.gives_ids) << 1;
    abi::Configured { fingerprint, summary, flags, fields: &fields, warnings: &warnings, tables: &tables }.append(dst);
    Ok(plugin)
}

/// Returns a text for a config that does not depend on its spaces or on the order of its keys.
fn canonical(value: &json::Value) -> String {
    let mut parts: Vec<_> =
        value.all().iter().map(|v| format!("{}:{}={}", v.name().len(), v.name(), canonical(v))).collect();
    parts.sort_unstable();
    match value.kind() {
        json::Kind::Object => format!("{{{}}}", parts.join(",")),
        json::Kind::Array => format!("[{}]", parts.join(",")),
        _ => value.json().into(),
    }
}

/// Returns the status of the reply.
fn extract<P: Plugin>(plugin: &P, item: &[u8], dst: &mut Vec<u8>) -> Result<u8> {
    let abi::Record { flags, arrival, time, source, subject, headers, payload, rows } =
        abi::Record::decode(item).ok_or(MALFORMED)?;
    let (arrival, time) = ((flags & 1 != 0).then_some(arrival), (flags & 2 != 0).then_some(time));
    let (start, lookups) = (dst.len(), Lookups::new(rows));
    let mut out = Emitter { partition: String::new(), id: String::new(), lookups, dst, value: PhantomData };
    let outcome = plugin.extract(&Record { payload, subject, source, arrival, time, headers }, &mut out);
    if !out.lookups.missing.is_empty() {
        out.dst.truncate(start);
        out.dst.extend_from_slice(&out.lookups.missing);
        return Ok(abi::NEEDS_ROWS);
    }
    match out.lookups.fault {
        Some(fault) => Err(String::from_utf8_lossy(fault).into_owned().into()),
        None => outcome.map(|()| abi::OK),
    }
}

fn add<P: Plugin>(plugin: &P, item: &[u8]) -> Result<P::Accumulator> {
    let group = abi::Group::decode(item).ok_or(MALFORMED)?;
    let mut acc = store::accumulator(group.accumulator)?;
    add_values(plugin, &mut acc, group.values)?;
    Ok(acc)
}

#[inline(always)]
fn add_values<P: Plugin>(plugin: &P, acc: &mut P::Accumulator, mut values: &[u8]) -> Result<()> {
    while !values.is_empty() {
        let abi::Value { time, ordinal, bytes } =
            abi::next(&mut values).and_then(abi::Value::decode).ok_or(MALFORMED)?;
        plugin.add(acc, Event { time, ordinal, value: store::read_exactly(bytes, "value")? });
    }
    Ok(())
}

fn merge<P: Plugin>(plugin: &P, item: &[u8]) -> Result<Option<P::Accumulator>> {
    let merge = P::MERGE.ok_or_else(|| format!("plugin {} does not offer wasmark_merge", P::NAME))?;
    let mut list = abi::Merge::decode(item).ok_or(MALFORMED)?.accumulators;
    let mut merged = None;
    while !list.is_empty() {
        match (abi::next(&mut list).ok_or(MALFORMED)?, &mut merged) {
            ([], _) => {}
            (later, Some(acc)) => merge(plugin, acc, store::accumulator(later)?),
            (first, None) => merged = Some(store::accumulator(first)?),
        }
    }
    Ok(merged)
}

fn finish<P: Plugin>(plugin: &P, item: &[u8], dst: &mut Vec<u8>) -> Result<u8> {
    let w = abi::Window::decode(item).ok_or(MALFORMED)?;
    append_result(plugin, &store::accumulator(w.accumulator)?, &w, dst)
}

/// Returns the status of the reply.
#[inline(always)]
fn append_result<P: Plugin>(plugin: &P, acc: &P::Accumulator, w: &abi::Window, dst: &mut Vec<u8>) -> Result<u8> {
    let timing = match w.timing {
        0 => Timing::Early,
        1 => Timing::OnTime,
        _ => Timing::Late,
    };
    let window = Window { key: str::from_utf8(w.key)?, start: w.start, end: w.end, timing, is_final: w.flags & 1 != 0 };
    let Some(result) = plugin.finish(acc, &window) else { return Ok(abi::NONE) };
    dst.extend_from_slice(result.as_str().as_bytes());
    Ok(abi::OK)
}

/// Reports whether the plugin offers `wasmark_hold`.
fn holds<P: Plugin>() -> bool {
    const DEEPEST_STRUCT: u32 = 32;
    P::HOLD.unwrap_or_else(|| P::Accumulator::is_exact(DEEPEST_STRUCT))
}

/// Does one step on a held accumulator, and returns the status of the reply. A failure drops the accumulator.
fn hold<P: Plugin>(plugin: &P, held: &mut BTreeMap<u64, P::Accumulator>, item: &[u8], dst: &mut Vec<u8>) -> Result<u8> {
    let abi::Hold { number, step, values, data } = abi::Hold::decode(item).ok_or(MALFORMED)?;
    let mut acc = match (step, held.remove(&number)) {
        (abi::LOAD, _) if !holds::<P>() => return Err(format!("plugin {} does not offer wasmark_hold", P::NAME).into()),
        (abi::LOAD, _) => store::accumulator(data)?,
        (abi::DROP, _) => return Ok(abi::OK),
        (abi::ENCODE | abi::FINISH, Some(acc)) => acc,
        (abi::ENCODE | abi::FINISH, None) => return Ok(abi::NOT_HELD),
        _ => return Err(format!("step {step} is unknown").into()),
    };
    add_values(plugin, &mut acc, values)?;
    let status = if step == abi::FINISH {
        let window = abi::frames(data).next().and_then(abi::Window::decode).ok_or(MALFORMED)?;
        append_result(plugin, &acc, &window, dst)?
    } else {
        acc.write(dst);
        abi::OK
    };
    held.insert(number, acc);
    Ok(status)
}

fn migrate<P: Plugin>(plugin: &P, item: &[u8]) -> Result<P::Accumulator> {
    let migrate = P::MIGRATE.ok_or_else(|| format!("plugin {} does not offer wasmark_migrate", P::NAME))?;
    with_old(item, |old| migrate(plugin, old))
}

fn diff<P: Plugin>(plugin: &P, item: &[u8], dst: &mut Vec<u8>) -> Result<()> {
    let diff = P::DIFF.ok_or_else(|| format!("plugin {} does not offer wasmark_diff", P::NAME))?;
    for sentence in with_old(item, |old| diff(plugin, old))? {
        abi::frame(dst, |dst| dst.extend_from_slice(sentence.as_bytes()));
    }
    Ok(())
}

/// Decodes a Migration item, and passes it to `answer`.
fn with_old<T>(item: &[u8], answer: impl FnOnce(&Old) -> Result<T>) -> Result<T> {
    let abi::Migration { fingerprint, config, accumulator } = abi::Migration::decode(item).ok_or(MALFORMED)?;
    let whole = String::from_utf8_lossy(fingerprint);
    let (shape, fingerprint) = match whole.splitn(3, '/').collect::<Vec<_>>()[..] {
        [_, shape, own] => (Some(shape), own),
        _ => (None, &*whole),
    };
    answer(&Old { fingerprint, config, accumulator, shape })
}
