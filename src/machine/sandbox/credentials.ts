import { isAbsolute, join } from 'node:path'

const IN_HOME = [
  '.ssh',
  '.gnupg',
  '.aws',
  '.azure',
  '.oci',
  '.kube',
  '.docker',
  '.netrc',
  '.git-credentials',
  '.npmrc',
  '.pypirc',
  '.pgpass',
  '.my.cnf',
  '.vault-token',
  '.password-store',
  '.cargo/credentials',
  '.cargo/credentials.toml',
  '.gem/credentials',
  '.terraform.d/credentials.tfrc.json',
  '.cache/huggingface/token',
  '.local/share/keyrings',
  '.bash_history',
  '.zsh_history',
  '.mozilla',
  'Library/Keychains',
  'Library/Cookies',
]
const IN_CONFIG = ['gh', 'hub', 'glab-cli', 'gcloud', 'git/credentials', 'op', 'rclone', 'google-chrome', 'chromium']
const NAMED_BY = [
  'GNUPGHOME',
  'GH_CONFIG_DIR',
  'DOCKER_CONFIG',
  'KUBECONFIG',
  'AWS_SHARED_CREDENTIALS_FILE',
  'GOOGLE_APPLICATION_CREDENTIALS',
  'SSH_AUTH_SOCK',
  'XAUTHORITY',
  'XDG_RUNTIME_DIR',
]
const OF_SYSTEM = ['/etc/shadow', '/etc/shadow-', '/etc/gshadow', '/etc/gshadow-', '/etc/ssl/private']

/** Where credentials are usually kept. They stay hidden even when a folder that holds them is shown. */
export function credentialPaths(home: string, env: Readonly<Record<string, string | undefined>>): string[] {
  const configs = [join(home, '.config'), ...(env.XDG_CONFIG_HOME ? [env.XDG_CONFIG_HOME] : [])]
  return [
    ...IN_HOME.map((name) => join(home, name)),
    ...configs.flatMap((folder) => IN_CONFIG.map((name) => join(folder, name))),
    ...NAMED_BY.flatMap((name) => env[name]?.split(':') ?? []),
    ...OF_SYSTEM,
  ].filter((path) => isAbsolute(path) && !path.startsWith('/dev/'))
}
