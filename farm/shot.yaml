# An Open Job Description template for one shot. See docs/farms.md.
specificationVersion: jobtemplate-2023-09
name: Splat Stream shot
description: Renders the frames of a .blend that holds splat scenes. It is safe to run again, or twice at once.
parameterDefinitions:
  - name: Blend
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The .blend. Its scans must be where the workers can read them.
  - name: Frames
    type: STRING
    default: "1"
    description: A range such as 1-250, or 1-250:10 for every tenth frame.
  - name: OutputFolder
    type: PATH
    objectType: DIRECTORY
    dataFlow: OUT
  - name: OutputName
    type: STRING
    default: "frame_####.png"
    description: "#### becomes the frame number, and the extension chooses the format."
  - name: CacheFolder
    type: PATH
    objectType: DIRECTORY
    dataFlow: NONE
    description: For decoded splats. All the processes of a worker can share it.
  - name: Blender
    type: STRING
    default: blender
    description: The program, with the extension installed.
steps:
  - name: Render
    parameterSpace:
      taskParameterDefinitions:
        - name: Frame
          type: INT
          range: "{{Param.Frames}}"
    script:
      actions:
        onRun:
          command: "{{Param.Blender}}"
          args:
            - --background
            - --command
            - splat_stream
            - render
            - "{{Param.Blend}}"
            - "--frames={{Task.Param.Frame}}"
            - "--output={{Param.OutputFolder}}/{{Param.OutputName}}"
            - "--cache-folder={{Param.CacheFolder}}"
            - --skip-existing
