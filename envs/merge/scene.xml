<mujoco model="merge">
  <option timestep="0.04" gravity="0 0 0" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" condim="1" solref="0.08 1"/>
    <default class="rail"><geom size="0.05" conaffinity="1" rgba="0.5 0.5 0.55 1"/></default>
    <default class="traffic">
      <joint type="slide" axis="1 0 0"/>
      <geom size="0.25" fromto="-0.35 0 0 0.35 0 0" mass="20" conaffinity="1" rgba="0.8 0.5 0.2 1"/>
    </default>
  </default>
  <worldbody>
    <light pos="5 0 12" directional="true" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <geom name="floor" type="plane" size="20 8 4" pos="5 0 -0.25" rgba="0.95 0.95 0.93 1"/>
    <geom name="left" class="rail" fromto="-6 0.8 0 20 0.8 0"/>
    <geom name="ramp" class="rail" fromto="-6 -1.9 0 7 -1.9 0"/>
    <geom name="taper" class="rail" fromto="7 -1.9 0 9.5 -0.8 0"/>
    <geom name="right" class="rail" fromto="9.5 -0.8 0 20 -0.8 0"/>
    <body name="car">
      <camera name="above" mode="track" pos="0 0 8" projection="orthographic" fovy="6"/>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading" type="hinge" axis="0 0 1"/>
      <inertial pos="0 0 0" mass="1" diaginertia="0.16 0.16 0.16"/>
      <geom name="car" size="0.25" fromto="-0.35 0 0 0.35 0 0" contype="1" rgba="0.1 0.4 0.8 1"/>
      <site name="front" pos="0.4 0 0"/>
      <site name="rear" pos="-0.4 0 0"/>
    </body>
    <body childclass="traffic"><joint name="traffic0"/><geom name="traffic0"/></body>
    <body childclass="traffic"><joint name="traffic1"/><geom name="traffic1"/></body>
    <body childclass="traffic"><joint name="traffic2"/><geom name="traffic2"/></body>
  </worldbody>
  <actuator>
    <velocity name="drive" site="rear" gear="1 0 0 0 0 0" kv="1.5"/>
    <velocity name="front_tyres" site="front" gear="0 1 0 0 0 0" kv="8"/>
    <velocity name="rear_tyres" site="rear" gear="0 1 0 0 0 0" kv="8"/>
    <velocity joint="traffic0" kv="100"/>
    <velocity joint="traffic1" kv="100"/>
    <velocity joint="traffic2" kv="100"/>
  </actuator>
  <sensor>
    <contact name="traffic.0" geom1="car" geom2="traffic0"/>
    <contact name="traffic.1" geom1="car" geom2="traffic1"/>
    <contact name="traffic.2" geom1="car" geom2="traffic2"/>
    <contact name="guardrail.left" geom1="car" geom2="left"/>
    <contact name="guardrail.ramp" geom1="car" geom2="ramp"/>
    <contact name="guardrail.taper" geom1="car" geom2="taper"/>
    <contact name="guardrail.right" geom1="car" geom2="right"/>
  </sensor>
</mujoco>
