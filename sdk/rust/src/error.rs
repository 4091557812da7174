use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a config or a record is refused. Text and other errors turn into one with `?` or `into()`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// For a person. It should name the cause and the fix.
    pub message: String,
    /// The JSON Pointer of the value at fault, or empty. For a config, the host shows its line.
    pub pointer: String,
    /// The place of the fault within that value, if it is a string. It counts bytes from 1, and
    /// is 0 if the value is at fault as a whole.
    pub position: usize,
}

impl Error {
    /// Sets the [`position`](Self::position), as in `pattern.error("has no closing bracket").at(7)`.
    #[must_use]
    pub fn at(self, position: usize) -> Self {
        Error { position, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(cause: E) -> Self {
        Error { message: cause.into().to_string(), pointer: String::new(), position: 0 }
    }
}
