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
        let members: Vec<_> = members.into_iter().map(|(name, value)| Json::from(name).0 + ":" + &value.0).collect();
        Json(format!("{{{}}}", members.join(",")))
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
        let mut quoted = String::from('"');
        for c in text.chars() {
            match c {
                '"' | '\\' => quoted.extend(['\\', c]),
                ..' ' => write!(quoted, "\\u{:04x}", u32::from(c)).expect("a String takes any text"),
                _ => quoted.push(c),
            }
        }
        Json(quoted + "\"")
    }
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
