site_name: packtool
site_dir: build/site
strict: true
use_directory_urls: false  # so that the built site can be opened as files
hooks: [scripts/manual/hooks.py]
watch: [README.md, CHANGELOG.md]
plugins: [search]

theme:
  name: material
  font: false  # or each page asks another site for it
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - README.md
  - installing.md
  - tutorial.md
  - Guides:
      - guides/switching.md
      - guides/classification.md
      - guides/competition.md
      - guides/self-supervised.md
      - guides/yolo.md
      - guides/detr.md
      - guides/mask-rcnn.md
      - guides/segmentation.md
      - guides/bands.md
      - guides/restoration.md
      - guides/diffusion.md
      - guides/many-gpus.md
      - guides/frameworks.md
      - guides/custom.md
      - guides/changing.md
  - Concepts:
      - concepts/packs.md
      - concepts/normalising.md
      - concepts/order.md
      - concepts/stops.md
  - Reference:
      - reference/command-line.md
      - reference/python.md
      - reference/steps.md
      - reference/fields.md
      - reference/sources.md
      - reference/labels.md
      - reference/pixels.md
      - reference/editing.md
      - format.md
  - The project:
      - benchmarks.md
      - architecture.md
      - contributing.md
      - CHANGELOG.md
