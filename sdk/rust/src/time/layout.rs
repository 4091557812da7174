//! Compiles a strftime layout, and refuses one with a likely mistake.

use super::cursor::Cursor;
use crate::{Error, Result};

/// The letter that `%.f` has in a compiled layout.
pub const OPTIONAL_FRACTION: u8 = b'.';
/// The letter of a layout's last directive, which only holds the text that ends the layout.
pub const END: u8 = 0;

/// The letters of the directives that read digits.
pub const NUMERIC: &str = "YymdejHIMSfs";

// The letters of the directives that give the same part of a time.
const MONTH: &str = "mbB";
const DAY: &str = "de";
const HOUR: &str = "HI";

/// One directive, with the literal text before it.
pub struct Directive {
    pub before: String,
    pub letter: u8,
}

impl Directive {
    pub fn is(&self, letters: &str) -> bool {
        letters.as_bytes().contains(&self.letter)
    }
}

pub struct Layout {
    /// The layout as it was written.
    pub format: String,
    /// Shorthands are written out, synonyms are replaced and flags are removed.
    pub directives: Vec<Directive>,
    pub has_year: bool,
}

pub fn refusal(format: &str, problem: &str) -> Error {
    format!("the time format \"{format}\" {problem}").into()
}

impl Layout {
    pub fn compile(format: &str) -> Result<Layout> {
        let mut layout = Layout { format: format.into(), directives: Vec::new(), has_year: false };
        let end = layout.append(String::new(), format)?;
        layout.directives.push(Directive { before: end, letter: END });
        layout.has_year = layout.has("Yys");
        let problem = if layout.has("s") {
            layout.unix_problem().map(String::from)
        } else {
            layout.misplaced_problem().or_else(|| layout.missing_problem().map(String::from))
        };
        problem.map_or(Ok(layout), |problem| Err(refusal(format, &problem)))
    }

    /// Appends the directives of `text`, the first of them after `before`. It returns the text after the last.
    fn append(&mut self, mut before: String, mut text: &str) -> Result<String> {
        while let Some((literal, rest)) = text.split_once('%') {
            before += literal;
            let mut c = Cursor(rest.as_bytes());
            c.take(b"-_0^#:"); // Flags say how to pad or to print, which makes no difference to reading.
            let point = c.take(b".");
            let has_width = !c.digits().is_empty();
            let mut after = rest[rest.len() - c.0.len()..].chars();
            let Some(letter) = after.next() else {
                return Err(refusal(&self.format, "ends in %: write %% for a percent sign"));
            };
            text = after.as_str();
            let unknown = || unknown_directive(&self.format, &rest[..rest.len() - text.len()]);
            let letter = match letter {
                'f' | 'L' | 'N' if point => OPTIONAL_FRACTION,
                'f' | 'L' | 'N' => b'f',
                _ if point || has_width => return Err(unknown()),
                'k' => b'H',
                'l' => b'I',
                'P' => b'p',
                _ if "YymbBdejaAHIpMSszZ%".contains(letter) => letter as u8,
                _ => {
                    let expansion = shorthand(letter).ok_or_else(unknown)?;
                    before = self.append(before, expansion)?;
                    continue;
                }
            };
            self.directives.push(Directive { before: std::mem::take(&mut before), letter });
        }
        Ok(before + text)
    }

    fn count(&self, letters: &str) -> usize {
        self.directives.iter().filter(|directive| directive.is(letters)).count()
    }

    fn has(&self, letters: &str) -> bool {
        self.count(letters) > 0
    }

    /// Checks a layout that has `%s`.
    fn unix_problem(&self) -> Option<&'static str> {
        let next = self.directives.iter().skip_while(|directive| directive.letter != b's').nth(1)?;
        if self.has("YymbBdejHIMS") {
            Some("has %s, which is a whole Unix time: use %S for the second")
        } else {
            (next.is(NUMERIC) && next.before.is_empty())
                .then_some("has digits straight after %s: use unix_ms, unix_us or unix_ns")
        }
    }

    /// Looks for a directive that stands where another belongs. The rules are narrow, because unusual
    /// layouts can be right: a file's path may repeat the date, as in `%Y/%m/%d/%F`.
    fn misplaced_problem(&self) -> Option<String> {
        let in_literal = |text: &&str| self.directives.iter().any(|directive| directive.before.contains(text));
        if let Some(foreign) = ["yyyy", ":mm", ":ss", ".SSS"].into_iter().find(in_literal) {
            return Some(format!(
                "has \"{foreign}\", which is not strftime: write each part with %, as in %H:%M:%S.%f"
            ));
        }
        let (mut minute_follows_hour, mut month_follows_hour) = (false, false);
        let spare_month = self.count(MONTH) > self.count(DAY);
        for three in self.directives.windows(3) {
            let (previous, this, next) = (&three[0], &three[1], &three[2]);
            if this.is("HMS") && this.letter == previous.letter && matches!(&*this.before, ":" | "." | "," | "") {
                let letter = char::from(this.letter);
                return Some(format!(
                    "has %{letter} twice in a row: a time of day is %H:%M:%S, and its fraction is %f"
                ));
            }
            if !previous.is(HOUR) {
                continue;
            }
            if this.is("S") && next.is("M") {
                return Some("has %S before %M: write %H:%M:%S".into());
            }
            minute_follows_hour |= this.is("M");
            month_follows_hour |=
                this.is("m") && (this.before == ":" || next.is("S") || this.before != " " && spare_month);
        }
        let problems = [
            (self.has("M"), "has %m and %M the wrong way round: %m is the month, and %M the minute"),
            (self.count("m") > 1, "has %m twice and no %M: write %M for the minute, since %m is the month"),
            (self.count("mbBj") > 1, "has the month twice and no %M: write %M for the minute, since %m is the month"),
        ];
        first_found(&problems).filter(|_| month_follows_hour && !minute_follows_hour).map(String::from)
    }

    /// Looks for a part of the time that the other parts need.
    fn missing_problem(&self) -> Option<&'static str> {
        // Literal digits before the smaller part count as the larger one, as in "00:%M".
        let lacks = |larger, smaller| {
            let alone = |part: &Directive| part.is(smaller) && !part.before.bytes().any(|byte| byte.is_ascii_digit());
            !self.has(larger) && self.directives.iter().any(alone)
        };
        first_found(&[
            (!self.has("YymbBdej"), "has no date: a time of day alone is not an event time, so add %Y, %m and %d"),
            (!self.has("j") && !self.has(MONTH), "has no month: add %m (%M is the minute)"),
            (!self.has("j") && !self.has(DAY), "has no day: add %d"),
            (self.has("I") && !self.has("p"), "needs %I and %p together: add %p, or use %H for hours from 0 to 23"),
            (self.has("p") && !self.has("I"), "needs %I and %p together: use %I for hours from 1 to 12"),
            (lacks(HOUR, "M"), "has minutes but no hour: add %H (%M is the minute, and %m the month)"),
            (lacks("M", "S"), "has seconds but no minute: add %M"),
            (lacks("S", "f."), "has a fraction of a second but no second: write %S.%f"),
        ])
    }
}

fn first_found(problems: &[(bool, &'static str)]) -> Option<&'static str> {
    problems.iter().find(|(found, _)| *found).map(|(_, problem)| *problem)
}

fn shorthand(letter: char) -> Option<&'static str> {
    match letter {
        'F' => Some("%Y-%m-%d"),
        'D' => Some("%m/%d/%y"),
        'T' => Some("%H:%M:%S"),
        'R' => Some("%H:%M"),
        _ => None,
    }
}

fn unknown_directive(format: &str, directive: &str) -> Error {
    let hint = match directive {
        "i" => "%M for the minute, and %S for the second",
        "h" => "%H for the hour, or %b for the month's name",
        _ => "%Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %s %z %Z %F %D %T %R",
    };
    refusal(format, &format!("has the unknown directive \"%{directive}\": use {hint}"))
}
