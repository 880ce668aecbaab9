//! Values on their way into either database.

/// A parameter. A NULL keeps its type, as PostgreSQL needs.
#[derive(Clone, Debug)]
pub enum Value {
    Integer(Option<i64>),
    Real(Option<f64>),
    Boolean(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! parameters {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(Some(value.into()))
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }
    )+};
}

parameters!(
    i64 => Integer, i32 => Integer, u32 => Integer, f64 => Real, bool => Boolean,
    String => Text, &String => Text, &str => Text, Vec<u8> => Bytes, &[u8] => Bytes
);
