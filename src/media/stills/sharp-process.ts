// A program that decodes and resizes one picture: the file on standard input, RGB rows on standard output.
import { buffer } from 'node:stream/consumers'
import { Job } from '../job.ts'
import { resize } from '../resize.ts'
import type { Size } from '../types.ts'
import { decode, type Header } from './sharp-decode.ts'

const { header, target } = JSON.parse(process.argv[2] as string) as { header: Header, target: Size }
try {
  process.stdout.write(await resize(await decode(await buffer(process.stdin), header), target, new Job()))
} catch (error) {
  console.error((error as Error).message)
  process.exitCode = 1
}
