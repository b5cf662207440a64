//! A pickle as data. A call is recorded and never made.

use std::collections::HashMap;
use std::io::{BufRead, Read};

/// The place of a node. Nodes may be shared, and may hold themselves.
pub type Id = usize;

pub enum Node {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// Or a tuple or a set.
    List(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A module and a name in it, with a dot between.
    Global(String),
    Call(Box<Call>),
    /// What stands for something outside the pickle.
    Persistent(Id),
}

pub struct Call {
    pub callee: Id,
    pub arguments: Id,
    pub state: Option<Id>,
    /// What was put into the result afterwards.
    pub items: Vec<Id>,
}

#[derive(Default)]
pub struct Pickle {
    pub nodes: Vec<Node>,
    pub root: Id,
}

const CUT: &str = "it is cut short inside its pickle";
const DAMAGED: &str = "its pickle is damaged";

/// No module or class has a longer name.
const MAX_NAME: u64 = 1024;

struct Machine<'a> {
    input: &'a mut dyn BufRead,
    nodes: Vec<Node>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Pickle {
    /// Reads up to the end of one pickle.
    pub fn read(input: &mut dyn BufRead) -> Result<Self, String> {
        let (nodes, stack, marks, memo) = Default::default();
        let mut machine = Machine { input, nodes, stack, marks, memo };
        loop {
            match machine.integer(1)? as u8 {
                b'.' => return Ok(Self { root: machine.pop()?, nodes: machine.nodes }),
                code => machine.step(code)?,
            }
        }
    }

    pub fn list(&self, id: Id) -> Option<&[Id]> {
        match &self.nodes[id] {
            Node::List(items) => Some(items),
            _ => None,
        }
    }

    /// Of a string or a global.
    pub fn text(&self, id: Id) -> Option<&str> {
        match &self.nodes[id] {
            Node::Text(text) | Node::Global(text) => Some(text),
            _ => None,
        }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        match self.nodes[id] {
            Node::Int(value) => value.try_into().ok(),
            _ => None,
        }
    }

    pub fn is_true(&self, id: Id) -> bool {
        matches!(self.nodes[id], Node::Bool(true))
    }

    /// The name of what is called, the arguments, and the whole call.
    pub fn call(&self, id: Id) -> Option<(&str, &[Id], &Call)> {
        let Node::Call(call) = &self.nodes[id] else { return None };
        Some((self.text(call.callee)?, self.list(call.arguments)?, call))
    }

    /// The value of `key` in a dict.
    pub fn get(&self, dict: Id, key: &str) -> Option<Id> {
        let Node::Dict(items) = &self.nodes[dict] else { return None };
        items.chunks_exact(2).find(|pair| self.text(pair[0]) == Some(key)).map(|pair| pair[1])
    }
}

impl Machine<'_> {
    /// The codes are those of protocols 2 to 5, in Python's `pickletools`.
    fn step(&mut self, code: u8) -> Result<(), String> {
        let node = match code {
            0x80 => return self.integer(1).map(drop),
            0x95 => return self.integer(8).map(drop),
            b'N' => Node::None,
            0x88 | 0x89 => Node::Bool(code == 0x88),
            b'K' => Node::Int(self.integer(1)? as i64),
            b'M' => Node::Int(self.integer(2)? as i64),
            b'J' => Node::Int((self.integer(4)? as i32).into()),
            0x8a => long(self.counted(1)?),
            0x8b => long(self.counted(4)?),
            b'G' => Node::Float(f64::from_bits(self.integer(8)?.swap_bytes())),
            0x8c | b'U' => text(self.counted(1)?),
            b'X' | b'T' => text(self.counted(4)?),
            0x8d => text(self.counted(8)?),
            b'C' => Node::Bytes(self.counted(1)?),
            b'B' => Node::Bytes(self.counted(4)?),
            0x8e | 0x96 => Node::Bytes(self.counted(8)?),
            b')' | b']' | 0x8f => Node::List(Vec::new()),
            b'}' => Node::Dict(Vec::new()),
            b't' | b'l' | 0x91 => Node::List(self.marked()?),
            0x85..=0x87 => Node::List(self.last(usize::from(code - 0x84))?),
            b'c' => Node::Global(format!("{}.{}", self.line()?, self.line()?)),
            0x93 => match [self.pop()?, self.pop()?].map(|id| &self.nodes[id]) {
                [Node::Text(name), Node::Text(module)]
                    if name.len() + module.len() < MAX_NAME as usize =>
                {
                    Node::Global(format!("{module}.{name}"))
                }
                _ => return Err(DAMAGED.into()),
            },
            b'R' | 0x81 | 0x92 => {
                let parts = self.last(if code == 0x92 { 3 } else { 2 })?;
                let call =
                    Call { callee: parts[0], arguments: parts[1], state: None, items: vec![] };
                Node::Call(call.into())
            }
            b'Q' => Node::Persistent(self.pop()?),
            _ => return self.rearrange(code),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Ok(())
    }

    /// The codes that make no node.
    fn rearrange(&mut self, code: u8) -> Result<(), String> {
        match code {
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.marked()?),
            b'2' => self.stack.push(self.top()?),
            b'q' | b'r' | 0x94 => {
                let key = match code {
                    0x94 => self.memo.len() as u64,
                    _ => self.integer(if code == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                let key = self.integer(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(DAMAGED)?);
            }
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let new = match code {
                    b'a' => self.last(1)?,
                    b's' => self.last(2)?,
                    _ => self.marked()?,
                };
                let top = self.top()?;
                match &mut self.nodes[top] {
                    Node::List(items) | Node::Dict(items) => items.extend(new),
                    Node::Call(call) => call.items.extend(new),
                    _ => return Err(DAMAGED.into()),
                }
            }
            b'b' => {
                let (state, top) = (self.pop()?, self.top()?);
                let Node::Call(call) = &mut self.nodes[top] else { return Err(DAMAGED.into()) };
                call.state = Some(state);
            }
            _ => {
                return Err(format!(
                    "{DAMAGED}, or older than protocol 2: it has the code {code:#04x}"
                ));
            }
        }
        Ok(())
    }

    fn top(&self) -> Result<Id, &'static str> {
        self.stack.last().copied().ok_or(DAMAGED)
    }

    fn pop(&mut self) -> Result<Id, &'static str> {
        self.stack.pop().ok_or(DAMAGED)
    }

    fn last(&mut self, count: usize) -> Result<Vec<Id>, &'static str> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or(DAMAGED)?))
    }

    fn marked(&mut self) -> Result<Vec<Id>, &'static str> {
        let mark = self.marks.pop().ok_or(DAMAGED)?;
        self.last(self.stack.len().checked_sub(mark).ok_or(DAMAGED)?)
    }

    fn integer(&mut self, width: usize) -> Result<u64, String> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..width]).map_err(|_| CUT)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// The bytes that follow their count. They take room as they come, whatever it claims.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>, String> {
        let (count, mut bytes) = (self.integer(width)?, Vec::new());
        self.input.take(count).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(CUT.into()) }
    }

    fn line(&mut self) -> Result<String, &'static str> {
        let mut line = String::new();
        self.input.take(MAX_NAME).read_line(&mut line).map_err(|_| DAMAGED)?;
        (line.pop() == Some('\n')).then_some(line).ok_or(CUT)
    }
}

/// Python 2 had no other type for bytes.
fn text(bytes: Vec<u8>) -> Node {
    String::from_utf8(bytes).map_or_else(|error| Node::Bytes(error.into_bytes()), Node::Text)
}

/// One that no i64 holds stays bytes.
fn long(bytes: Vec<u8>) -> Node {
    let mut all = [if bytes.last().is_some_and(|last| *last >= 0x80) { 0xff } else { 0 }; 8];
    let Some(low) = all.get_mut(..bytes.len()) else { return Node::Bytes(bytes) };
    low.copy_from_slice(&bytes);
    Node::Int(i64::from_le_bytes(all))
}
