// Protobuf's binary form, driven by the gateway's table of the API's messages.
// Names are in camelCase, enums are their names, 64-bit integers are numbers, and a Duration is seconds.

const VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5;
const DURATION = "google.protobuf.Duration";
const toUtf8 = new TextEncoder(), fromUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });

const integer = (signed) => ({ wire: VARINT, zero: 0, read: (n) => Number(signed ? BigInt.asIntN(64, n) : n), write: BigInt });
const SCALARS = {
  int32: integer(true),
  int64: integer(true),
  uint64: integer(false),
  sint32: { wire: VARINT, zero: 0, read: (n) => Number((n >> 1n) ^ -(n & 1n)), write: (n) => BigInt(n < 0 ? -2 * n - 1 : 2 * n) },
  bool: { wire: VARINT, zero: false, read: Boolean, write: BigInt },
  string: { wire: DELIMITED, zero: "", read: (bytes) => fromUtf8.decode(bytes), write: (text) => toUtf8.encode(text) },
  bytes: { wire: DELIMITED, zero: new Uint8Array(), read: (bytes) => bytes, write: (bytes) => bytes },
  double: {
    wire: FIXED64,
    zero: 0,
    read: (bytes) => new Float64Array(bytes.slice().buffer)[0],
    write: (number) => new Uint8Array(Float64Array.of(number).buffer),
  },
};

export class Codec {
  constructor(messages) {
    this.messages = messages;
  }

  encode(type, value) {
    if (type === DURATION) value = { seconds: Math.trunc(value), nanos: Math.trunc((value % 1) * 1e9) };
    const parts = [];
    for (const [name, given] of Object.entries(value)) {
      const field = this.messages[type].find((field) => field.name === name);
      if (!field) throw new TypeError(`${type} has no field ${name}`);
      if (given === undefined) continue;
      const { wire, write } = this.#kind(field);
      const entries = () => Object.entries(given).map(([key, value]) => ({ key, value }));
      for (const item of field.shape === "map" ? entries() : field.shape === "repeated" ? given : [given]) {
        const raw = write(item);
        parts.push(varint(field.number * 8 + wire));
        if (wire === DELIMITED) parts.push(varint(raw.length));
        parts.push(wire === VARINT ? varint(raw) : raw);
      }
    }
    const bytes = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
    parts.reduce((offset, part) => (bytes.set(part, offset), offset + part.length), 0);
    return bytes;
  }

  decode(type, bytes) {
    const fields = this.messages[type], value = {}, reader = new Reader(bytes);
    for (const field of fields) {
      if (field.shape === "plain") value[field.name] = this.#kind(field).zero;
      else if (field.shape !== "optional") value[field.name] = field.shape === "map" ? Object.create(null) : [];
    }
    while (!reader.done) {
      const tag = Number(reader.varint()), raw = reader.value(tag & 7);
      const field = fields.find((field) => field.number === tag >>> 3);
      if (!field) continue; // from a later server
      const { wire, read } = this.#kind(field);
      if (field.shape === "map") {
        const entry = read(raw);
        value[field.name][entry.key] = entry.value;
      } else if (field.shape !== "repeated") {
        value[field.name] = read(raw);
      } else if (wire === (tag & 7)) {
        value[field.name].push(read(raw));
      } else {
        for (const packed = new Reader(raw); !packed.done; ) value[field.name].push(read(packed.value(wire)));
      }
    }
    return type === DURATION ? value.seconds + value.nanos / 1e9 : value;
  }

  #kind({ type, message, values }) {
    if (message) {
      return { wire: DELIMITED, read: (bytes) => this.decode(message, bytes), write: (item) => this.encode(message, item) };
    }
    if (!values) return SCALARS[type];
    const read = (number) => Object.keys(values).find((name) => values[name] === Number(number)) ?? Number(number);
    return { wire: VARINT, zero: read(0), read, write: (name) => BigInt(values[name]) };
  }
}

function varint(number) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(number));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return [...bytes, Number(rest)];
}

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.offset = 0;
  }

  get done() {
    return this.offset >= this.bytes.length;
  }

  varint() {
    for (let number = 0n, shift = 0n; ; shift += 7n) {
      const [byte] = this.#take(1);
      number |= BigInt(byte & 127) << shift;
      if (byte < 128) return number;
    }
  }

  value(wire) {
    if (wire === VARINT) return this.varint();
    return this.#take(wire === DELIMITED ? Number(this.varint()) : { [FIXED64]: 8, [FIXED32]: 4 }[wire]);
  }

  #take(length) {
    if (!(this.offset + length <= this.bytes.length)) throw new RangeError("the message is damaged or cut short");
    return this.bytes.subarray(this.offset, (this.offset += length));
  }
}
