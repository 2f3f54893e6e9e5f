// docs/media.md states each of these.
export const MIB = 2 ** 20

/** Above a 108-megapixel phone photo. */
export const MAX_IMAGE_PIXELS = 2 ** 27
export const MAX_ASPECT_RATIO = 200
/** In one PDF or TIFF. */
export const MAX_PAGES = 1000
/** Pictures, pages and pairs of frames in one request. */
export const MAX_PICTURES = 4096

export const MAX_VIDEO_SECONDS = 3600
export const MAX_VIDEO_FRAMES = 250_000
/** 8K. */
export const MAX_FRAME_PIXELS = 8192 * 4320

/** For one call to a worker, such as drawing a page. */
export const PAGE_TIME_LIMIT_SECONDS = 30
/** These are generous, since a child process gives way to the engine. The first also covers listing a video's frames. */
export const PICTURE_TIME_LIMIT_SECONDS = 120
export const VIDEO_TIME_LIMIT_SECONDS = 600

/** The most that decoding borrows at once. It lets through an 8-bit AVIF of the largest size. */
export const MAX_WORKING_BYTES = 2688 * MIB
/** Holds the frames of one video at Qwen3-VL's budget, with room to spare. */
export const PIXEL_CACHE_BYTES = 96 * MIB

/** Threads that run the PDF, HEIC and BMP decoders. They start when needed, and end after 30 idle seconds. */
export const WORKERS = 4
/** A worker's own share, and the largest WebAssembly heap that an idle one keeps. */
export const [WORKER_BYTES, KEPT_HEAP_BYTES] = [32 * MIB, 64 * MIB]
export const IDLE_WORKER_BYTES = WORKERS * (WORKER_BYTES + KEPT_HEAP_BYTES)
/** What one page of a PDF may take to draw, beside the file. */
export const MAX_PAGE_BYTES = 1024 * MIB
/** The program and its libraries, before it decodes. */
export const FFMPEG_BYTES = 72 * MIB
