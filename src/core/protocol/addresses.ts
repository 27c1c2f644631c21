/** Gives the IP addresses of a name. */
export type Resolver = (name: string) => Promise<readonly string[]>

/** Where a host leads: the addresses that may be connected to, or one that may not and what kind it is. */
export type Destination = { addresses: readonly string[] } | { refused: string; kind: string }

/** IPv4 addresses are held in their IPv4-mapped form, so that one table serves both families. */
const MAPPED = 0xffffn << 32n
const LOW_32 = 0xffff_ffffn

const SPECIAL: Readonly<Record<string, string>> = {
  loopback: '127.0.0.0/8 ::1/128',
  unspecified: '0.0.0.0/8 ::/128',
  private: '10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10',
  'link-local': '169.254.0.0/16 fe80::/10',
  multicast: '224.0.0.0/4 ff00::/8',
  reserved:
    '168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 ' +
    '240.0.0.0/4 2001::/23 2001:db8::/32 3fff::/20',
}

/** The one spelling of a host that rules and intents share: lower case, punycode, no brackets, no trailing dot. */
export function normalHost(host: string): string {
  const bare = host.replace(/^\[(.*)\]$/, '$1')
  const name = URL.parse(`http://${bare.includes(':') ? `[${bare}]` : bare}`)?.hostname ?? bare.toLowerCase()
  return name.replace(/^\[|\]$|(?<!\.)\.+$/g, '')
}

/** The IPv4 address that an IPv6 one stands for, when it is mapped, or translated by NAT64 or 6to4. */
export function embeddedIPv4(host: string): string | undefined {
  const address = host.includes(':') ? numberOf(host) : undefined
  const inner = address === undefined ? undefined : innerOf(address)
  return inner === undefined ? undefined : [24n, 16n, 8n, 0n].map((shift) => (inner >> shift) & 0xffn).join('.')
}

/** What kind of special address a host is by its spelling alone. Nothing for a public address or an ordinary name. */
export function specialKind(host: string): string | undefined {
  const literal = numberOf(host)
  if (literal === undefined) return `.${host}`.endsWith('.localhost') ? 'loopback' : undefined
  const inner = innerOf(literal)
  const address = inner === undefined ? literal : MAPPED | inner
  const listed = Object.entries(SPECIAL).find(([, ranges]) => ranges.split(' ').some((one) => inRange(address, one)))
  // All public IPv6 addresses lie in one range.
  return listed?.[0] ?? (inner !== undefined || inRange(address, '2000::/3') ? undefined : 'reserved')
}

/** Resolves a normalised host once, and refuses it if any of its addresses is special, unless a rule has `named` it. */
export async function destinationOf(host: string, named: boolean, resolve: Resolver): Promise<Destination> {
  const spelt = named ? undefined : specialKind(host)
  if (spelt) return { refused: host, kind: spelt }
  const addresses = numberOf(host) === undefined ? await resolve(host) : [host]
  for (const address of named ? [] : addresses) {
    const kind = numberOf(address) === undefined ? 'malformed' : specialKind(address)
    if (kind) return { refused: address, kind }
  }
  return { addresses }
}

function innerOf(address: bigint): bigint | undefined {
  if (inRange(address, '::ffff:0:0/96') || inRange(address, '64:ff9b::/96')) return address & LOW_32
  return inRange(address, '2002::/16') ? (address >> 80n) & LOW_32 : undefined
}

function inRange(address: bigint, range: string): boolean {
  const [network = '', bits] = range.split('/')
  const free = BigInt((network.includes(':') ? 128 : 32) - Number(bits))
  return (address >> free) << free === numberOf(network)
}

function numberOf(text: string): bigint | undefined {
  const [address = ''] = text.split('%')
  // The URL parser writes every valid address as hexadecimal groups, with one `::` at most.
  const canonical = URL.parse(`http://[${address.includes(':') ? address : `::ffff:${address}`}]`)?.hostname
  if (!canonical || !/[.:]/.test(address)) return undefined
  const [before = [], after = []] = canonical
    .slice(1, -1)
    .split('::')
    .map((half) => half.split(':').filter(Boolean))
  const groups = [...before, ...Array<string>(8 - before.length - after.length).fill('0'), ...after]
  return BigInt(`0x${groups.map((group) => group.padStart(4, '0')).join('')}`)
}
