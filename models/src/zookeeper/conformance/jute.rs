//! Jute, ZooKeeper's encoding: big-endian numbers, and a length before anything of variable size.

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn raw(mut self, bytes: &[u8]) -> Writer {
        self.0.extend(bytes);
        self
    }

    pub fn bool(self, value: bool) -> Writer {
        self.raw(&[value.into()])
    }

    pub fn int(self, value: i32) -> Writer {
        self.raw(&value.to_be_bytes())
    }

    pub fn long(self, value: i64) -> Writer {
        self.raw(&value.to_be_bytes())
    }

    pub fn buffer(self, bytes: impl AsRef<[u8]>) -> Writer {
        self.int(bytes.as_ref().len() as i32).raw(bytes.as_ref())
    }
}

/// Panics if a frame is shorter than what is read from it.
pub struct Reader(std::vec::IntoIter<u8>);

impl Reader {
    pub fn new(frame: Vec<u8>) -> Reader {
        Reader(frame.into_iter())
    }

    fn byte(&mut self) -> u8 {
        self.0.next().expect("the frame is complete")
    }

    pub fn bool(&mut self) -> bool {
        self.byte() != 0
    }

    pub fn int(&mut self) -> i32 {
        i32::from_be_bytes(std::array::from_fn(|_| self.byte()))
    }

    pub fn long(&mut self) -> i64 {
        i64::from_be_bytes(std::array::from_fn(|_| self.byte()))
    }

    pub fn buffer(&mut self) -> Vec<u8> {
        (0..self.int()).map(|_| self.byte()).collect()
    }

    pub fn string(&mut self) -> String {
        String::from_utf8(self.buffer()).expect("strings are UTF-8")
    }
}
