export * from '../formats/common/data-url.ts'
