use std::fmt::Write;

use crate::json;

/// A window's result, which is always valid JSON.
///
/// ```
/// use wasmark::Json;
/// let result = Json::object([("n", 2.into()), ("tags", Json::array(["a\n".into(), f64::NAN.into()]))]);
/// assert_eq!(result.as_str(), r#"{"n":2,"tags":["a\u000a",null]}"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
        let mut text = String::with_capacity(64);
        text.push('{');
        for (name, value) in members {
            if text.len() > 1 {
                text.push(',');
            }
            quote(&mut text, name);
            text.push(':');
            text.push_str(&value.0);
        }
        Json(text + "}")
    }

    pub fn array(elements: impl IntoIterator<Item = Json>) -> Json {
        let elements: Vec<_> = elements.into_iter().map(|element| element.0).collect();
        Json(format!("[{}]", elements.join(",")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

macro_rules! as_displayed {
    ($($type:ty)*) => {$(
        impl From<$type> for Json {
            fn from(value: $type) -> Json {
                Json(value.to_string())
            }
        }
    )*};
}

as_displayed!(bool i32 i64 i128 u32 u64 usize);

/// JSON has no NaN or infinity, so they become null.
impl From<f64> for Json {
    fn from(value: f64) -> Json {
        Json(if value.is_finite() { value.to_string() } else { "null".into() })
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        let mut quoted = String::with_capacity(text.len() + 2);
        quote(&mut quoted, text);
        Json(quoted)
    }
}

fn quote(dst: &mut String, text: &str) {
    dst.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => dst.extend(['\\', c]),
            ..' ' => write!(dst, "\\u{:04x}", u32::from(c)).expect("a String takes any text"),
            _ => dst.push(c),
        }
    }
    dst.push('"');
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Json {
        value.map_or_else(|| Json("null".into()), Into::into)
    }
}

/// Keeps the value as it is written. A missing one becomes null.
impl From<json::Value<'_>> for Json {
    fn from(value: json::Value) -> Json {
        value.present().map(|value| Json(value.json().into())).into()
    }
}
