// The program that holds read leases, for which Node has no call. It copies by itself, since the writer that waits may be
// this very process, or this process may be suspended.

/** On these machines the constants and structures are those below. */
const SYSCALLS: Readonly<Record<string, string>> = { x64: '5, 14, 280, 289', arm64: '80, 135, 88, 74' }

/**
 * Its argument is the mirror. A message is one character, a text and a NUL.
 *
 * It hears `+PATH` and `-PATH` to add and forget a file, `TBYTES` to take all leases with so much room for copies, `D` to drop
 * them, `RPATH` and `LPATH` to release and take one, and `.`, which it echoes.
 * Before the echo it says `!PATH` of each file that has been without a lease. It says `?PATH` at once of one that it cannot
 * copy, and whose writers wait.
 */
export const LEASE_HOLDER = `
my ($FSTAT, $SIGPROCMASK, $UTIMENSAT, $SIGNALFD) = (${SYSCALLS[process.arch]});
my ($SETSIG, $SETLEASE, $READ, $UNLOCK, $SIGNAL, $NONBLOCK, $CLONE) = (10, 1024, 0, 2, 40, 2048, 0x40049409);
my ($mirror, $SMALL) = ($ARGV[0], 1 << 24);
my (%file, %due, @path, @small, @large, $room, $heard, $unsaid);
$| = 1;
umask 077;
$SIG{IO} = 'IGNORE';
my $mask = pack 'Q', 1 << $SIGNAL - 1;
syscall $SIGPROCMASK, 0, $mask, 0, 8;
open my $breaks, '<&=', syscall $SIGNALFD, -1, $mask, 8, $NONBLOCK or die;
sub is_linked { $file{$_[0]} && (lstat "$mirror/$_[0]")[1] == (stat $file{$_[0]})[1] }
sub lease {
  my ($name) = @_;
  if (!$file{$name} && (lstat "$mirror/$name")[3] > 1 && -f _ && sysopen my $opened, "$mirror/$name", $NONBLOCK + 0) {
    ($file{$name}, $path[fileno $opened]) = ($opened, $name);
  }
  my $file = $file{$name};
  $file && fcntl($file, $SETSIG, $SIGNAL + 0) && fcntl($file, $SETLEASE, $READ + 0) ? delete $due{$name} : ($unsaid .= "!$name\\0");
}
sub copy {
  my ($from, $draft, $deadline) = @_;
  my ($mode, $size, $blocks) = (stat $from)[2, 7, 12];
  syscall $FSTAT, fileno $from, my $stats = "\\0" x 256;
  open my $to, '>', $draft or return;
  if (!ioctl $to, $CLONE, fileno $from) {
    return if $blocks * 512 > $room;
    $room -= $blocks * 512;
    sysseek $from, 0, 0;
    while (my $length = sysread($from, my $bytes, 1 << 20) // return) {
      return if time > $deadline;
      serve(1) if $size > $SMALL;
      $bytes eq "\\0" x $length ? sysseek $to, $length, 1 : syswrite($to, $bytes) == $length or return;
    }
  }
  my $times = substr $stats, 72, 32;
  truncate($to, $size) && chmod($mode & 0777, $to) && syscall($UTIMENSAT, fileno $to, 0, $times, 0) == 0
}
sub shut { delete $file{$_[0]}; $due{$_[0]} = 1 }
sub release { shut($_[0]); $unsaid .= "!$_[0]\\0" }
# Lets writers in. Those of small files need not wait for the copy of a large one.
sub serve {
  my ($only_small) = @_;
  while (1) {
    while (sysread $breaks, my $signals, 1 << 12) {
      # The kernel lets a writer in after 45 s.
      push @{(lstat "$mirror/$_")[7] > $SMALL ? \\@large : \\@small}, [$_, time + 20] for map $path[$_], unpack '(x20 l x104)*', $signals;
    }
    my ($name, $deadline) = @{shift(@small) || !$only_small && shift(@large) || return};
    my $draft = "$mirror.$$.$only_small";
    my $is_safe = !is_linked($name) || copy($file{$name}, $draft, $deadline) && (!is_linked($name) || rename $draft, "$mirror/$name");
    unlink $draft;
    $is_safe ? release($name) : print "?$name\\0";
  }
}
my %on = (
  '+' => sub { is_linked($_[0]) or shut($_[0]) },
  '-' => sub { delete $file{$_[0]}; delete $due{$_[0]} },
  'T' => sub { $room = $_[0]; lease($_) for keys %due },
  'D' => sub { fcntl $file{$_}, $SETLEASE, $UNLOCK + 0 and $due{$_} = 1 for keys %file },
  'R' => sub { release($_[0]) },
  'L' => sub { shut($_[0]); lease($_[0]) },
  '.' => sub { print "$unsaid.\\0"; $unsaid = '' },
);
while (1) {
  vec(my $ready, fileno $breaks, 1) = 1;
  vec($ready, 0, 1) = 1;
  next if select($ready, undef, undef, undef) < 1;
  if (vec $ready, fileno $breaks, 1) {
    serve(0);
  } else {
    sysread STDIN, $heard, 1 << 16, length $heard or exit;
    $on{$1}->("$2") while $heard =~ s/^(.)([^\\0]*)\\0//;
  }
}`
