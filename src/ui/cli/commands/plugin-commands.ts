import type { Command } from 'commander'
import { withPlaceFlags } from '../flags.ts'

const CHANGES = {
  enable: 'turn a plugin on',
  disable: 'turn a plugin off, and keep its config',
  remove: 'forget a plugin and its config; its files stay',
} as const

/** Declares `reprise plugin`. What it does loads only when it runs. */
export function registerPluginCommands(root: Command, done: (status: number) => void): void {
  const actions = (): Promise<typeof import('./plugin.ts')> => import('./plugin.ts')
  const plugin = root.command('plugin').description("add, list, enable, disable or remove the home's plugins")
  const command = (name: string, description: string): Command =>
    withPlaceFlags(plugin.command(name, { isDefault: name === 'list' }).description(description), 'report as JSON')

  command('add', 'check that a plugin loads, and add it')
    .argument('<plugin>', "a module's path, or the name of an installed package")
    .option('--id <id>', "its id (default: the plugin's name)")
    .option('--config <json>', 'its config, as a JSON object')
    .action(async (target, flags) =>
      done(await (await actions()).change('add', target, { ...plugin.opts(), ...flags })),
    )
  command('list', "show each plugin's state, and where it comes from").action(async (flags) =>
    done(await (await actions()).list({ ...plugin.opts(), ...flags })),
  )
  for (const action of ['enable', 'disable', 'remove'] as const) {
    command(action, CHANGES[action])
      .argument('<plugin>', 'its id, path or package')
      .action(async (target, flags) =>
        done(await (await actions()).change(action, target, { ...plugin.opts(), ...flags })),
      )
  }
}
