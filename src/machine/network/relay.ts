// The program that runs in the sandbox's network. A socket stays in the namespace that it was made in, so the relay only
// makes sockets and hands them over Node's IPC channel. It first prints its pid.
import { findProgram } from '../process/find-program.ts'

const IN_NODE = `
const net = require('node:net')
process.on('message', ({ id, kind, host, port }) => {
  const give = () => process.send({ id }, made, () => kind === 'connect' || made.close())
  const made =
    kind === 'listen' ? net.createServer((early) => early.resetAndDestroy()).listen(port, host, give)
    : kind === 'connect' ? net.connect({ port, host, autoSelectFamily: true }, give).pause()
    : require('node:dgram').createSocket('udp4').bind(port, host, give)
  made.on('error', (error) => process.send({ id, error: error.code ?? error.message }))
})`

/** The number of `sendmsg`, on the machines whose constants and structures are those below. */
const SENDMSG: Readonly<Record<string, number>> = { x64: 46, arm64: 211 }

/** The same with no module, since a system's Perl may have none. A connection may wait, so a child makes it. */
const IN_PERL = `
my ($INET, $INET6, $STREAM, $DGRAM, $SOL_SOCKET, $REUSEADDR, $RIGHTS, $SETFL, $NONBLOCK) = (2, 10, 1, 2, 1, 2, 1, 4, 2048);
my %types = (listen => 'net.Server', connect => 'net.Socket', udp => 'dgram.Socket');
sub address {
  my ($host, $port) = @_;
  return pack 'S n C4 x8', $INET, $port, split /[.]/, $host if $host !~ /:/;
  my ($head, $tail) = map [map hex, split /:/], (split(/::/, $host, 2), '');
  pack 'S n x4 n8 x4', $INET6, $port, @$head, (0) x (8 - @$head - @$tail), @$tail
}
sub make {
  my ($kind, $address) = @_;
  socket(my $made, unpack('S', $address), $kind eq 'udp' ? $DGRAM : $STREAM, 0) or return;
  my $works = $kind eq 'connect' ? connect($made, $address)
    : $kind eq 'udp' ? bind($made, $address)
    : setsockopt($made, $SOL_SOCKET, $REUSEADDR, 1) && bind($made, $address) && listen($made, 511);
  $works && fcntl($made, $SETFL, $NONBLOCK + 0) && $made
}
open my $channel, '+<&=', $ENV{NODE_CHANNEL_FD} or die;
fcntl $channel, $SETFL, 0;
$SIG{CHLD} = 'IGNORE';
syswrite STDOUT, "$$\\n";
while (<$channel>) {
  my ($id, $kind, $host, $port) = /^{"id":(\\d+),"kind":"(\\w+)","host":"(.*)","port":(\\d+)}$/ or next;
  my $child = $kind eq 'connect' ? fork : undef;
  next if $child;
  my $made;
  $made ||= make($kind, address($_, $port)) for $host eq 'localhost' ? ('::1', '127.0.0.1') : $host;
  if ($made) {
    my $text = qq({"cmd":"NODE_HANDLE","type":"$types{$kind}","dgramType":"udp4","msg":{"id":$id}}\\n);
    my ($data, $rights) = (pack('P Q', $text, length $text), pack('Q i i i x4', 20, $SOL_SOCKET, $RIGHTS, fileno $made));
    syscall ${SENDMSG[process.arch]}, fileno $channel, my $message = pack('x16 P Q P Q x8', $data, 1, $rights, 24), 0;
  } else {
    syswrite $channel, sprintf qq({"id":$id,"error":%d}\\n), -$!;
  }
  exit if defined $child;
}`

/** The system's Perl, if it can be the relay: it takes a tenth of the time and memory that a second Node does. */
export function findPerl(untrusted: readonly string[]): string | undefined {
  return SENDMSG[process.arch] ? findProgram('perl', '/usr/bin', untrusted) : undefined
}

export function relayArgv(perl: string | undefined): string[] {
  if (perl) return [perl, '-e', IN_PERL, 'reprise-network']
  return ['/bin/sh', '-c', 'echo $$; exec "$@"', 'reprise-network', process.execPath, '-e', IN_NODE]
}
