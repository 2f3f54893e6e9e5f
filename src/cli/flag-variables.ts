// Each flag has a variable: --max-queue is SWIMBIRD_MAX_QUEUE.
import type { Command, Option } from 'commander'
import { isOn } from './hub-environment.ts'

export function addWithVariable (command: Command, option: Option): void {
  const variable = `SWIMBIRD_${option.name().toUpperCase().replaceAll('-', '_')}`
  command.addOption(option.env(variable))
  if (!option.isBoolean()) return
  // Commander turns a switch on whenever its variable exists, even as "0" or "false".
  command.on(`optionEnv:${option.name()}`, () => {
    command.setOptionValueWithSource(option.attributeName(), isOn(process.env[variable]), 'env')
  })
}
