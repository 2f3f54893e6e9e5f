#!/usr/bin/env node
import { Command } from 'commander'
import { VERSION } from '../server/version.ts'

const COMMANDS: Record<string, () => Promise<Command>> = {
  serve: async () => (await import('./serve.ts')).serveCommand(),
  ask: async () => (await import('./ask.ts')).askCommand(),
  check: async () => (await import('./check.ts')).checkCommand(),
  pull: async () => (await import('./pull.ts')).pullCommand(),
  bench: async () => (await import('./bench.ts')).benchCommand(),
  eval: async () => (await import('./eval.ts')).evalCommand(),
  curate: async () => (await import('./curate.ts')).curateCommand(),
  batch: async () => (await import('./batch.ts')).batchCommand()
}

/** A command pays only for its own imports. Help, and the hint after a misspelling, need them all. */
function commandsFor (word = ''): Array<() => Promise<Command>> {
  if (word === '--version' || word === '-V') return []
  const named = Object.entries(COMMANDS).find(([name]) => name === word)
  return named ? [named[1]] : Object.values(COMMANDS)
}

// Compose files and Kubernetes often set a variable to nothing, meaning to leave it unset.
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith('SWIMBIRD_') && value === '') delete process.env[name]
}

const program = new Command('swimbird')
  .description('Serve and study SwimBird, a vision-language model that reasons in text, in latent thoughts, or both.')
  .version(VERSION)
  .enablePositionalOptions()

try {
  for (const load of commandsFor(process.argv[2])) program.addCommand(await load())
  await program.parseAsync()
} catch (error) {
  const detail = process.env.SWIMBIRD_DEBUG || !(error instanceof Error) ? error : error.message
  console.error('error:', detail)
  process.exit(1)
}
